//go:build linux

package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	cdpnetwork "github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/muster/muster/internal/testing/testkit"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the dashboard")

// browser is a tab of Chromium. Its test fails if a page throws, breaks its content policy or asks another origin for anything.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu      sync.Mutex
	origins []string
	faults  []string
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		testkit.SkipOrFail(t, "needs chromium on the PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(*patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// The browser's own services find no host.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	b := &browser{t: t}
	allocator, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator, chromedp.WithListener(b.hear))
	b.ctx = ctx
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, fault := range b.faults {
			t.Error(fault)
		}
	})
	forking.RLock()
	defer forking.RUnlock()
	testkit.NoError(t, chromedp.Do(ctx))
	return b
}

// newTab opens an address in another tab of the same browser.
func (b *browser) newTab(url string) *browser {
	b.t.Helper()
	ctx, closeTab := chromedp.NewContext(b.ctx)
	b.t.Cleanup(closeTab)
	testkit.NoError(b.t, chromedp.Do(ctx))
	tab := &browser{t: b.t, ctx: ctx}
	tab.open(url)
	return tab
}

// awaitTitle is for a tab that may be hidden, and so keeps only its title up to date.
func (b *browser) awaitTitle(text string) {
	b.t.Helper()
	b.awaitText("title", text)
}

func (b *browser) hear(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *cdpnetwork.EventRequestWillBeSent:
		for _, origin := range b.origins {
			if strings.HasPrefix(e.Request.URL, origin) {
				return
			}
		}
		b.faults = append(b.faults, "the page asked for "+e.Request.URL)
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, fmt.Sprintf("the page threw: %s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *log.EventEntryAdded:
		// A coordinator that is killed breaks a request, as it must.
		if e.Entry.Source == "security" || e.Entry.Source == "javascript" {
			b.faults = append(b.faults, "the browser logged: "+e.Entry.Text)
		}
	}
}

func inBrowser[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, *patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	testkit.NoError(b.t, err)
	return result
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.mu.Lock()
	origin, _, _ := strings.Cut(url, "?")
	b.origins = append(b.origins, origin)
	b.mu.Unlock()
	inBrowser(b, chromedp.EmulateViewport(1360, 900))
	inBrowser(b, chromedp.Navigate(url))
}

// text joins that of all the elements that match.
func (b *browser) text(selector string) string {
	b.t.Helper()
	expression := fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join("\n")`, selector)
	return inBrowser(b, chromedp.Evaluate[string](expression))
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return inBrowser(b, chromedp.Evaluate[int](fmt.Sprintf(`document.querySelectorAll(%q).length`, selector)))
}

func (b *browser) awaitText(selector, text string) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("the page to show %q in %s", text, selector), func() bool { return strings.Contains(b.text(selector), text) })
}

func (b *browser) awaitCount(selector string, least int) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("the page to have %d of %s", least, selector), func() bool { return b.count(selector) >= least })
}

// wantFit checks that nothing sticks out of a narrow page or a wide one, and takes pictures if they are wanted.
func (b *browser) wantFit(name string) {
	b.t.Helper()
	for _, width := range []int64{390, 1360} {
		inBrowser(b, chromedp.EmulateViewport(width, 900))
		await(b.t, fmt.Sprintf("the page to fit %d pixels", width), func() bool {
			return inBrowser(b, chromedp.Evaluate[bool](`document.documentElement.scrollWidth <= innerWidth`))
		})
		if *screenshots == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
			testkit.NoError(b.t, err)
			picture := inBrowser(b, chromedp.FullScreenshot(100))
			path := filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%d.png", name, scheme, width))
			testkit.NoError(b.t, os.WriteFile(path, picture, 0o666))
		}
	}
}
