package train_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

// noting is Towers with a buffer. Each process that builds it writes its id to a file.
const noting = `
import os

class Noting(Towers):
    def __init__(self, shape, pids=""):
        super().__init__(shape)
        self.register_buffer("scale", torch.ones(1))
        with open(pids, "a") as file:
            print(os.getpid(), file=file)

    def forward(self, batch):
        return super().forward(batch) * self.scale
`

func TestALiveModuleKeepsItsInterpretersAndReplacesADeadOne(t *testing.T) {
	r, folder := newModuleTrial(t, shoppers(t, 300, 12), "Noting")
	source, pidFile := filepath.Join(folder, "net.py"), filepath.Join(t.TempDir(), "pids")
	testkit.NoError(t, os.WriteFile(source, []byte(testkit.ReadText(source)+noting), 0o666))
	r.Config.Data.Label, r.Config.Data.Labels, r.Config.Data.Lists = "", []string{"clicked", "amount"}, []string{"seen"}
	r.Config.Model.Options, r.Config.Train.Epochs = map[string]string{"pids": pidFile}, 1
	r.run(t)
	testkit.NoError(t, os.Remove(pidFile))
	pids := func() []string { return strings.Fields(testkit.ReadText(pidFile)) }

	d := newDrifter(t, r.Out, t.TempDir())
	d.chain(1)
	l := watched(t, d.dir, train.WatchOptions{})
	warm := pids()
	if len(warm) == 0 {
		t.Fatal("no interpreter was ready before the first request")
	}
	request := [][]string{{"seen", "shop name"}, {"i1|i2", "s1"}, {"i3", "s2"}, {"i4|i5|i6", "s3"}}
	scores, stop := keepAsking(t, func() (train.Scores, error) { return l.Score(t.Context(), textColumns(request)) })
	for number, publish := range []func(){func() {}, func() { d.delta() }, func() { d.chain(3) }, func() { d.delta() }} {
		publish()
		scores.await(t, int64(number+1))
	}
	if now := pids(); !slices.Equal(now, warm) {
		t.Errorf("the module was built in %v, and after new versions in %v", warm, now)
	}

	testkit.NoError(t, syscall.Kill(must(strconv.Atoi(warm[0]))(t), syscall.SIGKILL))
	d.delta()
	got := scores.await(t, 5)[0].Floats
	stop()
	jobtest.Eventually(t, "a new interpreter", func() bool { return len(pids()) == len(warm)+1 })
	// The number of PyTorch's threads may change the last bits.
	want := valuesBy(t, d.reference(), request)
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-6 }) {
		t.Errorf("version 5 scores %v, want %v", got, want)
	}
}
