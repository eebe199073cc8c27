// Package console writes for people: lines, tables and a progress bar. Text that came
// from a file or a flag passes through here, and so cannot steer a terminal.
package console
