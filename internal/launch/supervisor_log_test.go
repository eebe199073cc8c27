package launch

import (
	"os"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestALogIsSetAsideWhileItsNodeRuns(t *testing.T) {
	running := &child{logStart: 7}
	s := &supervisor{process: &process{config: Config{Out: t.TempDir()}}, members: []*member{{name: "worker-0", child: running}}}
	log, _, err := openLog(s.config.Out, "worker-0")
	testkit.NoError(t, err)
	defer log.Close()
	testkit.Must(log.Write(make([]byte, maxLogBytes)))
	s.rotateLogs()
	testkit.Must(log.WriteString("later"))
	old := testkit.Must(os.Stat(log.Name() + ".old"))
	if text := testkit.ReadText(log.Name()); text != "later" || old.Size() != maxLogBytes || running.logStart != 0 {
		t.Errorf("the log has %d bytes, from %d on, and %d were set aside", len(text), running.logStart, old.Size())
	}
}
