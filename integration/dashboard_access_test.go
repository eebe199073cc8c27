//go:build linux

package integration

import (
	"bufio"
	"io/fs"
	"net/http"
	neturl "net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

// splitToken parts a printed address.
func splitToken(t *testing.T, link string) (url, token string) {
	t.Helper()
	url, token, _ = strings.Cut(link, "?token=")
	if len(token) < 32 {
		t.Fatalf("the address %s has no token", link)
	}
	return url, token
}

// wantAnswer returns the first line of the body.
func wantAnswer(t *testing.T, url string, want int) string {
	t.Helper()
	response, err := (&http.Client{Timeout: *patience}).Get(url)
	testkit.NoError(t, err)
	defer response.Body.Close()
	line, _ := bufio.NewReader(response.Body).ReadString('\n')
	if response.StatusCode != want {
		t.Fatalf("%s answers %s, want %d: %s", url, response.Status, want, line)
	}
	return line
}

// wantUnwritten looks for a token in the job's folder, and in every process's standard error.
func (r *rig) wantUnwritten(token string) {
	r.t.Helper()
	paths := r.glob("*.log")
	testkit.NoError(r.t, filepath.WalkDir(r.out, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	for _, path := range paths {
		if strings.Contains(testkit.ReadText(path), token) {
			r.t.Errorf("the token is in %s", path)
		}
	}
}

func TestDashboardOpensOnlyWithItsOwnToken(t *testing.T) {
	r := parallelRig(t)
	run := r.train(endless, "--workers=1", "--log-level=debug")
	url, token := splitToken(t, run.dashboardURL())
	r.awaitTraining(0)
	viewer := r.start("muster", "dashboard", r.out)
	viewerURL, viewerToken := splitToken(t, viewer.dashboardURL())
	for _, page := range []string{url, viewerURL, url + "?token=" + viewerToken, viewerURL + "?token=" + token} {
		testkit.WantText(t, "the refusal", wantAnswer(t, page, http.StatusUnauthorized), "needs its token")
		wantAnswer(t, viewsURL(page), http.StatusUnauthorized)
	}
	for _, page := range []string{run.dashboardURL(), viewer.dashboardURL()} {
		wantAnswer(t, page, http.StatusOK)
		if view := wantAnswer(t, viewsURL(page), http.StatusOK); !strings.Contains(view, `"name":"job"`) || strings.Contains(view, token) {
			t.Errorf("the view must show the job and not its token: %s", view)
		}
	}
	for _, pid := range descendants(run.pid) {
		if strings.Contains(testkit.ReadText(procPath(pid)+"/cmdline")+testkit.ReadText(procPath(pid)+"/environ"), token) {
			t.Errorf("the token is in the arguments or the environment of process %d", pid)
		}
	}
	r.kill(pidsOf(r.awaitNodes(1, 1), roleCoordinator)...)
	r.awaitTraining(1)
	wantAnswer(t, run.dashboardURL(), http.StatusOK)
	run.terminate()
	testkit.WantText(t, "the closing lines", run.wantExit(143).stdout(), "to see how it went: muster dashboard "+r.out)
	r.wantUnwritten(token)
}

func TestDashboardKeepsASecondUserOut(t *testing.T) {
	if os.Geteuid() != 0 {
		testkit.SkipOrFail(t, "needs root, to run a client as another user")
	}
	r := parallelRig(t)
	run := r.train(endless, "--workers=1")
	url := r.awaitTraining(0).Dashboard
	asOther := func(address string) string {
		// A stream has no end, so only the head of the answer is asked for.
		const client = `exec 3<>"/dev/tcp/$1/$2" && printf 'HEAD %s HTTP/1.0\r\nHost: %s\r\n\r\n' "$3" "$1" >&3 && cat <&3`
		u, err := neturl.Parse(address)
		testkit.NoError(t, err)
		cmd := r.tool("bash", "-c", client, "client", u.Hostname(), u.Port(), u.RequestURI())
		return r.launch("client", r.asNobody(cmd)).wantExit(0).stdout()
	}
	testkit.WantText(t, "the page that the status names", asOther(url), "401 Unauthorized")
	testkit.WantText(t, "its stream", asOther(viewsURL(url)), "401 Unauthorized")
	testkit.WantText(t, "a page that its owner has shared", asOther(run.dashboardURL()), "200 OK")
}

func TestDashboardServesAUserWithNoHome(t *testing.T) {
	r := parallelRig(t)
	r.env = append(r.env, "HOME=/nonexistent", "XDG_CONFIG_HOME=")
	cmd := r.command("muster", append([]string{"run"}, r.trainingFlags(endless, "--workers=1")...)...)
	run := r.launch("muster", r.asNobody(cmd))
	url, _ := splitToken(t, run.dashboardURL())
	wantAnswer(t, url, http.StatusUnauthorized)
	wantAnswer(t, run.dashboardURL(), http.StatusOK)
}

// A scheduler keeps a coordinator's standard output as its log.
func TestDashboardOfACoordinatorStartedByHandPrintsNoToken(t *testing.T) {
	r := parallelRig(t)
	leader := r.train(1, "--role=coordinator", "--listen", r.addr, "--ps=1")
	s := r.awaitStatus("the dashboard", func(s job.Status) bool { return s.Dashboard != "" })
	wantAnswer(t, s.Dashboard, http.StatusUnauthorized)
	testkit.WantText(t, "the output", leader.stdout(), "muster dashboard "+r.out)
	testkit.WantText(t, "the log", leader.stderr(), "muster dashboard "+r.out)
	if said := leader.stdout() + leader.stderr(); strings.Contains(said, "token=") {
		t.Errorf("the token was written down:\n%s", said)
	}
}

func TestDashboardTakesAGivenTokenAsABrowsersPassword(t *testing.T) {
	r := newRig(t)
	b := newBrowser(t)
	const token = "a-token-of-some-length"
	r.env = append(r.env, "MUSTER_DASHBOARD_TOKEN="+token)
	run := r.train(endless, "--workers=1")
	url := run.dashboardURL()
	// The browser keeps a password that it was given in an address, as it does one that was typed.
	b.newTab(strings.Replace(url, "//", "//anyone:"+token+"@", 1)).awaitText("#state", "running")
	run.terminate()
	if strings.Contains(run.wantExit(143).stdout(), token) {
		t.Errorf("the token was printed:\n%s", run.stdout())
	}
	r.wantUnwritten(token)
}
