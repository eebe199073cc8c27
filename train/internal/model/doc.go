// Package model holds the built-in networks, the registry of all networks, and
// the arithmetic of one step. It never touches the cluster or a file.
package model
