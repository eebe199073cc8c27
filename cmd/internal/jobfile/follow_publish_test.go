package jobfile

import (
	"testing"
	"time"

	"github.com/muster/muster/train"
)

func TestAnEditChangesThePaceOfPublishing(t *testing.T) {
	const text = "data: {train: [logs], label: clicked, follow: true}\n"
	f := follow(t, text)
	f.begin(f.src.Load(f.folder))
	if got := f.live.Publish(); got != train.Defaults().Publish {
		t.Errorf("at first the settings are %+v", got)
	}
	save(t, f.src.Path, text+"publish: {every: 1s, keep: 1h}\n")
	for range 3 * stablePolls {
		f.live.poll()
	}
	if got := f.live.Publish(); got != (train.Publish{Every: time.Second, Keep: time.Hour}) {
		t.Errorf("after the edit they are %+v: %s", got, f.configError)
	}
}
