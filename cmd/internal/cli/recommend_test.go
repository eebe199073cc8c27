package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func TestRecommendAndExport(t *testing.T) {
	d := newDesk(t)
	pairs := "user,item\n"
	for user := range 30 {
		for item := range 5 {
			pairs += fmt.Sprintf("u%d,%03d\n", user, (user+item)%6)
		}
	}
	d.save("pairs.csv", pairs)
	d.save("users.csv", "user\nu1\nu0\nu1\n")
	d.run(0, "muster run --train pairs.csv --task retrieval --user user --item item --epochs 1 --workers 1 --set model.dim=2 --out shop")

	// Each user has had all the items but one.
	lines := strings.Split(d.run(0, "muster recommend shop users.csv --top 3 --exclude pairs.csv").stdout(), "\n")
	if len(lines) != 4 || lines[0] != "user,rank,item,score" ||
		!strings.HasPrefix(lines[1], "u1,1,000,") || !strings.HasPrefix(lines[2], "u0,1,005,") {
		t.Errorf("got %q", lines)
	}
	d.run(0, "muster export shop --vectors item").says("item,v0,v1,v2\n000,", "\n005,")
	d.run(0, "muster export shop users.csv --vectors user").says("user,v0,v1,v2\nu1,", ",1\nu0,")

	d.run(0, "muster export shop --vectors user --output users.parquet")
	type row struct {
		User   string    `parquet:"user,optional"`
		Vector []float32 `parquet:"vector,list,optional"`
	}
	rows, err := parquet.ReadFile[row](d.path("users.parquet"))
	d.check(err)
	if len(rows) != 30 || rows[0].User != "u0" || slices.Index(rows[0].Vector, 1) != 2 {
		t.Errorf("got %v", rows)
	}
	d.run(0, "muster recommend --exclude pairs.csv shop users.csv --exclude pairs.csv --output top.parquet")
	type pick struct {
		User  string  `parquet:"user,optional"`
		Rank  int64   `parquet:"rank,optional"`
		Item  string  `parquet:"item,optional"`
		Score float32 `parquet:"score,optional"`
	}
	picks, err := parquet.ReadFile[pick](d.path("top.parquet"))
	d.check(err)
	var stored []string
	for _, p := range picks {
		stored = append(stored, fmt.Sprintf("%s,%d,%s,%v", p.User, p.Rank, p.Item, p.Score))
	}
	if !slices.Equal(stored, lines[1:3]) {
		t.Errorf("Parquet has %q, and CSV %q", stored, lines)
	}
	for line, cause := range map[string]string{
		"muster recommend shop users.csv --exclude pairs.csv users.csv": "repeat --exclude",
		"muster eval shop --exclude pairs.csv pairs.csv":                "repeat --exclude",
		"muster export shop":                                                     "--vectors",
		"muster export shop users.csv --vectors item":                            `user is column "user"`,
		"muster recommend shop users.csv --top 0":                                "--top",
		"muster recommend shop users.csv --exclude pairs.csv --output pairs.csv": "also an input",
	} {
		if p := d.run(exitUsage, line); !strings.Contains(p.stderr(), cause) || p.stdout() != "" {
			t.Errorf("%s printed %q and %q", line, p.stdout(), p.stderr())
		}
	}
}
