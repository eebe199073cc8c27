package dashboard

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./][\w./:=,+@-]*$`)

// Command returns the shell command that shows the job in a folder.
func Command(folder string) string { return "muster dashboard " + Argument(folder) }

// Argument writes a path so that a shell passes it on unchanged, and a command takes it for no flag.
func Argument(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
