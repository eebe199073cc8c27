package demo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster/muster/cmd/internal/pipeline"
	"github.com/muster/muster/internal/storage"
)

const (
	// TrainRows is the length of the demo's training log.
	TrainRows = 100_000
	testRows  = 20_000

	users, ads, sites = 2000, 300, 80
	header            = "user,ad,site,device,hour,bid,clicked"
)

var devices = []string{"phone", "tablet", "desktop", "tv"}

// impression is one showing of an ad, with the chance of a click that its outcome was drawn from.
type impression struct {
	user, ad, site, device, hour int
	bid, chance                  float64
	clicked                      int
}

// row returns the columns that are known before the outcome is.
func (m impression) row() pipeline.Row {
	return pipeline.Row{
		"user": fmt.Sprint("u", m.user), "ad": fmt.Sprint("a", m.ad), "site": fmt.Sprint("s", m.site),
		"device": devices[m.device], "hour": m.hour, "bid": math.Round(100*m.bid) / 100,
	}
}

// impressions draws a stream of one fixed world. Users, ads and sites each have their own effect,
// an ad does better on some devices, and a few ids take most of the traffic. Each step of tastes hands every ad's effect to another.
func impressions(tastes, stream uint64, rows int) iter.Seq[impression] {
	world := rand.New(rand.NewPCG(0, 0))
	effects := func(n int, spread float64) []float64 {
		all := make([]float64, n)
		for i := range all {
			all[i] = spread * world.NormFloat64()
		}
		return all
	}
	user, ad, site, adOnDevice := effects(users, 0.6), effects(ads, 0.8), effects(sites, 0.6), effects(ads*len(devices), 0.3)
	return func(yield func(impression) bool) {
		random := rand.New(rand.NewPCG(stream, 1))
		popular := func(n int) int { return int(float64(n) * random.Float64() * random.Float64()) }
		for range rows {
			m := impression{user: popular(users), ad: popular(ads), site: popular(sites), device: popular(len(devices))}
			m.hour = random.IntN(24)
			logBid := 0.5 * random.NormFloat64()
			score := -1.7 + user[m.user] + ad[(m.ad+int(tastes))%ads] + site[m.site] + adOnDevice[m.ad*len(devices)+m.device] +
				0.8*logBid + 0.3*math.Sin(2*math.Pi*float64(m.hour)/24)
			m.bid, m.chance = math.Exp(logBid), 1/(1+math.Exp(-score))
			if random.Float64() < m.chance {
				m.clicked = 1
			}
			if !yield(m) {
				return
			}
		}
	}
}

func testLog() iter.Seq[impression] { return impressions(0, 2, testRows) }

// aucOf returns the AUC of the impressions' chances. A model can beat that of the true ones only by luck.
func aucOf(log iter.Seq[impression]) float64 {
	var clicks, others, pairs float64
	for _, m := range slices.SortedFunc(log, func(a, b impression) int { return cmp.Compare(a.chance, b.chance) }) {
		if m.clicked == 1 {
			clicks, pairs = clicks+1, pairs+others
		} else {
			others++
		}
	}
	return pairs / (clicks * others)
}

// WriteTrainingLog writes the demo's first training rows as CSV with the label "clicked", unless the file is there.
func WriteTrainingLog(path string, rows int) error { return writeLog(path, impressions(0, 1, rows)) }

// Log returns some rows of the demo's world as CSV. Each stream has its own.
func Log(stream uint64, rows int) []byte { return asCSV(impressions(0, stream, rows)) }

// Click returns one click of a user, both as CSV and as a row to score.
func Click(user string) (csv []byte, row pipeline.Row) {
	row = impression{bid: 1}.row()
	row["user"] = user
	return fmt.Appendf(nil, "%s\n%s,a0,s0,%s,0,1.00,1\n", header, user, devices[0]), row
}

func asCSV(log iter.Seq[impression]) []byte {
	text := []byte(header + "\n")
	for m := range log {
		text = fmt.Appendf(text, "u%d,a%d,s%d,%s,%d,%.2f,%d\n", m.user, m.ad, m.site, devices[m.device], m.hour, m.bid, m.clicked)
	}
	return text
}

// writeLog leaves an existing log unchanged, so that a restart finds the same data. It refuses a file that it did not write.
func writeLog(path string, log iter.Seq[impression]) error {
	found, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return storage.Write(context.Background(), storage.Dir(filepath.Dir(path)), filepath.Base(path), asCSV(log))
	}
	if err == nil && !bytes.HasPrefix(found, []byte(header+"\n")) {
		return fmt.Errorf("%s is in the way, and is not the demo's: use another folder", path)
	}
	return err
}
