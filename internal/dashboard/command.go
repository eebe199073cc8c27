package dashboard

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./][\w./:=,+@-]*$`)

// Command returns the shell command that shows the job in a folder.
func Command(folder string) string {
	if strings.HasPrefix(folder, "-") {
		folder = "./" + folder
	}
	if !plainWord.MatchString(folder) {
		folder = "'" + strings.ReplaceAll(folder, "'", `'\''`) + "'"
	}
	return "muster dashboard " + folder
}
