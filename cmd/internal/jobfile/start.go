package jobfile

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/internal/launch/setting"
	"github.com/muster/muster/job"
)

// bequestVariable holds a run's name and its job file, for the coordinators that a supervisor starts.
const bequestVariable = "MUSTER_SUPERVISED_JOB_FILE"

// Start is what a process begins with.
type Start struct {
	// Settings come from the job file or from its last good copy. Out is empty unless the user named a folder.
	Settings Settings

	source    Source
	text, run string
	// signposted says that only the job file names the folder, and no supervisor remembers it.
	signposted bool
}

// Load gives the settings for a start by a person: the file's, unless it is bad and a job
// that has yet to finish has a good copy. fallback is the folder if none is named.
//
// With an error, Settings.Out is still set if it could be read.
func (src Source) Load(fallback string) (*Start, error) {
	start, err := src.current()
	if err != nil {
		folder := cmp.Or(start.Settings.Out, fallback)
		if earlier, ok := src.recall(folder); ok && !stateIs(folder, "succeeded", "failed") {
			return earlier, nil
		}
	}
	return start, err
}

// LoadUnsupervised is Load for a coordinator that something outside starts again.
// If the job was not ended or stopped this is a restart, which keeps the copy in force.
func (src Source) LoadUnsupervised(fallback string) (*Start, error) {
	start, err := src.current()
	byFlag, _ := Source{Overrides: src.Overrides}.resolve("")
	folders := []string{cmp.Or(start.Settings.Out, fallback)}
	if post, ok := readRecord[signpost](src.signpost()); ok && byFlag.Out == "" {
		// A file that names another folder while the first job lives is a second job, which must not fence that one.
		if status, _ := job.ReadStatus(post.Out); err != nil || start.Settings.Out == "" || status.Stale() {
			folders = append([]string{post.Out}, folders...)
		}
	}
	for _, folder := range folders {
		earlier, ok := src.recall(folder)
		if ok && !stateIs(folder, "succeeded", "failed") && (err != nil || !stateIs(folder, "stopped")) {
			start, err = earlier, nil
			break
		}
	}
	start.signposted = byFlag.Out == "" && start.Settings.Out != ""
	return start, err
}

// Bequeath hands the file's text to the coordinators that this process will start.
// The file may be broken before the first of them has kept a copy.
func (s *Start) Bequeath() error {
	return os.Setenv(bequestVariable, rand.Text()+":"+base64.StdEncoding.EncodeToString([]byte(s.text)))
}

// Inherit gives a supervised coordinator the settings that were last in force in its run.
func (src Source) Inherit(folder string) (*Start, error) {
	run, encoded, _ := strings.Cut(os.Getenv(bequestVariable), ":")
	if earlier, ok := src.recall(folder); ok && earlier.run == run {
		return earlier, nil
	}
	text, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return &Start{}, setting.Invalid("%s: %v", bequestVariable, err)
	}
	settings, err := src.resolve(string(text))
	return &Start{Settings: settings, source: src, text: string(text), run: run}, err
}

// Read is for a job that will run elsewhere. It gives the settings of the file as it stands, and
// refuses those that the trainer would refuse there for having no effect.
func (src Source) Read() (*Start, error) {
	start, err := src.current()
	if err != nil {
		return start, err
	}
	return start, start.Settings.refuseUnused()
}

// current gives the settings of the file as it stands, and of no earlier copy.
func (src Source) current() (*Start, error) {
	start := &Start{source: src}
	var unreadable, invalid error
	if src.Path != "" {
		start.text, unreadable = read(src.Path)
	}
	start.Settings, invalid = src.resolve(start.text)
	return start, cmp.Or(unreadable, invalid)
}

// recall returns the folder's copy of this job file, under today's flags.
func (src Source) recall(folder string) (*Start, bool) {
	if src.Path == "" {
		return nil, false
	}
	record, ok := readRecord[lastGood](folder, lastGoodFile)
	if !ok || record.Path != src.absolute() {
		return nil, false
	}
	settings, err := src.resolve(record.Text)
	return &Start{Settings: settings, source: src, text: record.Text, run: record.Run}, err == nil
}

func stateIs(folder string, states ...string) bool {
	status, _ := job.ReadStatus(folder)
	return slices.Contains(states, status.State)
}
