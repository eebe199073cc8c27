package source

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
)

// DataError says that data is missing, unreadable, past a limit or changed.
type DataError struct {
	Path string
	Err  error
}

func (e *DataError) Error() string { return e.Path + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *DataError) Unwrap() error { return e.Err }

// RowError says that one row cannot be used. Reading can go on after it.
type RowError struct {
	Path string `json:"path"`
	// Line counts from 1. In a binary format it is the number of the record.
	Line  int64  `json:"line"`
	Cause string `json:"cause"`
}

func (e *RowError) Error() string { return fmt.Sprintf("%s:%d: %s", e.Path, e.Line, e.Cause) }

// OptionError says that an option is invalid or does not fit the data.
type OptionError struct {
	// Option is the key within the job file's data section.
	Option  string
	Problem string
	// Unsettled says that the option may yet fit, if the data gains rows.
	Unsettled bool
}

func (e *OptionError) Error() string { return "data." + e.Option + ": " + e.Problem }

// BadOption returns an OptionError.
func BadOption(option, problem string) error {
	return &OptionError{Option: option, Problem: problem}
}

// UnsettledOption is [BadOption] for a problem that further rows could mend.
func UnsettledOption(option, problem string) error {
	return &OptionError{Option: option, Problem: problem, Unsettled: true}
}

// InFile makes err a DataError of the file, unless it is nil or already has one of this package's types.
// A fault of the machine or of the store is not the file's, and is returned as a [fault.Error].
func InFile(path string, err error) error {
	if err = storage.BlameMachine(err); isFault(err) {
		return err
	}
	var (
		data   *DataError
		row    *RowError
		option *OptionError
	)
	if err == nil || errors.As(err, &data) || errors.As(err, &row) || errors.As(err, &option) {
		return err
	}
	if p, ok := errors.AsType[*fs.PathError](err); ok && p.Path == path {
		err = p.Err
	}
	return &DataError{Path: path, Err: err}
}

func isFault(err error) bool {
	_, ok := errors.AsType[*fault.Error](err)
	return ok
}

// Quote shows a user's text in a message: escaped, on one line and short.
func Quote[T ~string | ~[]byte](text T) string {
	const longest = 40
	runes := []rune(string(text[:min(len(text), 4*longest+4)]))
	if len(runes) > longest {
		return strconv.Quote(string(runes[:longest]) + "…")
	}
	return strconv.Quote(string(runes))
}

// Show is [Quote] without the quotation marks where the text is clear as it stands.
func Show(text string) string {
	quoted := Quote(text)
	if text != "" && quoted[1:len(quoted)-1] == text && !strings.Contains(text, ",") {
		return text
	}
	return quoted
}
