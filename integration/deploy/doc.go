// Package deploy tests what muster deploy prints against the systems themselves.
//
// The tests have the build tag deploy, and need root. The script run installs the systems and starts the tests.
package deploy
