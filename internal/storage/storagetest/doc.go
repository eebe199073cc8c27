// Package storagetest has stores for tests: one in memory, and one that makes
// any operation of another fail in the ways that disks and networks do.
package storagetest
