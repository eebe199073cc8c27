package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

var (
	fencedCode      = regexp.MustCompile("(?ms)^```.*?^```")
	markdownLink    = regexp.MustCompile(`\[([^\]]*)\]\(([^)]+)\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor     = regexp.MustCompile(`[^\pL\pN _-]`)
	// linkedName matches a link's text such as "`Shard.Serve` in shard.go", and captures the last part of the name.
	linkedName = regexp.MustCompile("^`(?:\\w+\\.)?(\\w+)`\\s+in\\s")
)

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob("../docs/*.md")
	testkit.NoError(t, err)
	seen := 0
	for _, page := range append(pages, "../README.md", "../CHANGELOG.md") {
		for _, link := range markdownLink.FindAllStringSubmatch(proseOf(page), -1) {
			seen++
			if err := checkLink(page, link[1], link[2]); err != nil {
				t.Errorf("%s has the link %s, but %v", page, link[0], err)
			}
		}
	}
	if len(pages) == 0 || seen == 0 {
		t.Fatalf("found %d pages under docs, and %d links", len(pages), seen)
	}
}

// checkLink returns an error if a link's file, folder or heading is missing, or the declaration that its text names.
func checkLink(page, text, target string) error {
	if strings.Contains(target, "://") {
		return nil
	}
	relative, anchor, _ := strings.Cut(target, "#")
	file := page
	if relative != "" {
		file = filepath.Join(filepath.Dir(page), relative)
	}
	if _, err := os.Stat(file); err != nil {
		return err
	}
	if anchor != "" && !slices.Contains(anchorsOf(file), anchor) {
		return fmt.Errorf("%s has no such heading", file)
	}
	if name := linkedName.FindStringSubmatch(text); name != nil && filepath.Ext(file) == ".go" {
		declaration := regexp.MustCompile(`(?m)^(func (\([^)]*\) )?|type |var )` + name[1] + `\b`)
		if !declaration.MatchString(testkit.ReadText(file)) {
			return fmt.Errorf("%s does not declare %s", file, name[1])
		}
	}
	return nil
}

// proseOf returns a page without its blocks of code, which can look like links and headings.
func proseOf(page string) string { return fencedCode.ReplaceAllString(testkit.ReadText(page), "") }

// anchorsOf returns the anchors that GitHub gives a page's headings.
func anchorsOf(page string) []string {
	var anchors []string
	for _, heading := range markdownHeading.FindAllStringSubmatch(proseOf(page), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
