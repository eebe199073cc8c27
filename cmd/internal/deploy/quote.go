package deploy

import (
	"encoding/base64"
	"strconv"
	"strings"
	"text/template"
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/internal/launch/setting"
)

// quoting has a function for each syntax. Templates pass all text through one, other than numbers and checked names.
var quoting = template.FuncMap{
	// What Go writes as a string, YAML reads as the same.
	"yaml": strconv.Quote,
	// Kubernetes expands $(NAME) in a command, and reads $$ as $.
	"argument":     func(word string) string { return strconv.Quote(strings.ReplaceAll(word, "$", "$$")) },
	"configData":   configData,
	"shell":        shellWord,
	"supervisord":  supervisordWord,
	"systemd":      systemdCommand,
	"noSpecifiers": noSpecifiers,
}

// checkText refuses what not every syntax can carry.
func checkText(words []string) error {
	for _, word := range words {
		if !utf8.ValidString(word) || strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\t' }) {
			return setting.Invalid("%.120q has a line break, another control character or bytes that are not UTF-8, "+
				"which a deployment cannot carry", word)
		}
	}
	return nil
}

func plain(word string) bool {
	return word != "" && !strings.ContainsFunc(word, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_=/.,:+@", r)
	})
}

func shellWord(word string) string {
	if plain(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
}

// supervisordWord quotes a word for supervisord, which splits a command as a shell would. Before that, and even within quotes,
// it takes ; or # after a space for a comment, and replaces %(here)s although its % is doubled. An empty pair of quotes prevents both.
func supervisordWord(word string) string {
	return strings.NewReplacer("%", "%%''", ";", "'';", "#", "''#").Replace(shellWord(word))
}

func noSpecifiers(text string) string { return strings.ReplaceAll(text, "%", "%%") }

func systemdCommand(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = word
		if plain(word) {
			continue
		}
		// Variables are expanded in the arguments, but not in the program's path.
		if i > 0 {
			word = strings.ReplaceAll(word, "$", "$$")
		}
		words[i] = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\t", `\t`).Replace(noSpecifiers(word)) + `"`
	}
	return strings.Join(words, " \\\n    ")
}

// configData gives a ConfigMap the job file byte for byte, in a form that can be edited if it has one.
func configData(text string) string {
	switch lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n"); {
	case !utf8.ValidString(text):
		return "binaryData:\n  job.yaml: " + strconv.Quote(base64.StdEncoding.EncodeToString([]byte(text)))
	case strings.HasSuffix(text, "\n") && checkText(lines) == nil:
		return "data:\n  job.yaml: |2+\n    " + strings.Join(lines, "\n    ")
	}
	return "data:\n  job.yaml: " + strconv.Quote(text)
}
