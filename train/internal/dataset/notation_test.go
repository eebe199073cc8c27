package dataset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train/internal/feature"
)

// dated returns a table of dates in one of the time package's layouts. With up to 12 days, no date shows its order.
func dated(t *testing.T, layout string, days int) string {
	return write(t, lines("when,y", 200, func(i int) string {
		return fmt.Sprintf("%s,%d", time.Date(2024, time.Month(1+i%11), 1+i%days, 0, 0, 0, 0, time.UTC).Format(layout), i%2)
	}))
}

func TestTheStatedOrderHoldsForEverySpellingOfADate(t *testing.T) {
	for order, layouts := range map[string][]string{
		"month_first": {"01.02.2006", "1.2.2006 15:04", "01.02.06", "01/02/2006", "01-02-2006", "2 Jan 2006", "2006.01.02"},
		"day_first":   {"02.01.2006", "02.01.06", "2/1/06", "02-01-2006", "Jan 2 2006", "2006/01/02"},
	} {
		for _, days := range []int{12, 28} {
			iso, stated := dated(t, time.DateOnly, days), Options{Label: "y", Dates: order}
			d, plain := scanned(t, Options{Label: "y"}, iso)
			want := pieces(t, d, plain)
			for _, layout := range layouts {
				t.Run(fmt.Sprint(order, layout, days), func(t *testing.T) {
					path := dated(t, layout, days)
					d, enc := scanned(t, stated, path)
					same(t, pieces(t, d, enc), want)
					same(t, testPieces(t, stated, plain, path), want)
					// The model remembers it.
					same(t, testPieces(t, Options{}, enc, path), want)
				})
			}
		}
	}
	refused[*RowError](t, scanError(t, Options{Label: "y", Dates: "month_first"}, dated(t, "02.01.2006", 28)), "13.02.2024", "data.dates")
}

func TestDatesWithDotsHaveAnOrderOfTheirOwn(t *testing.T) {
	opts := Options{Label: "y"}
	_, iso := scanned(t, opts, dated(t, time.DateOnly, 28))
	agree := func(enc *feature.Encoding, layout string, days int) {
		t.Helper()
		same(t, streamed(t, enc, true, dated(t, layout, days)), streamed(t, iso, true, dated(t, time.DateOnly, days)))
	}
	_, slashes := scanned(t, opts, dated(t, "01/02/2006", 28))
	agree(slashes, "02.01.2006", 12)
	agree(slashes, "01.02.2006", 28)
	_, dots := scanned(t, opts, dated(t, "01.02.2006", 28))
	agree(dots, "01.02.2006", 12)
	agree(dots, "02.01.2006", 28)

	both := write(t, "shipped,version,when,y\n01/31/2024,10.15.20,01.02.2024,1\n")
	same(t, streamed(t, iso, true, both), streamed(t, iso, true, write(t, "when,y\n2024-02-01,1\n")))
	got, err := Encode(dots, []string{"when"}, [][]string{{"01.02.2024"}, {"2024-01-02"}})
	testkit.NoError(t, err)
	same(t, got.Dense[0], got.Dense[1])
}

func TestTheStatedDecimalMarkHoldsForEveryFormat(t *testing.T) {
	type row struct {
		Text  string  `parquet:"text"`
		Typed float64 `parquet:"typed"`
		Y     int64   `parquet:"y"`
	}
	var rows []row
	for i := range 200 {
		rows = append(rows, row{fmt.Sprintf("%d,%03d", 1+i%9, i%50*7), 1.125 + float64(i%8), int64(i % 2)})
	}
	clean := lines("text,typed,y", len(rows), func(i int) string {
		return fmt.Sprintf("%s,%v,%d", strings.Replace(rows[i].Text, ",", ".", 1), rows[i].Typed, rows[i].Y)
	})
	sparse := lines("", len(rows), func(i int) string { return fmt.Sprintf("%d 1:%s", i%2, rows[i].Text) })
	for _, c := range []struct{ label, commas, points string }{
		{"y", asParquet(t, rows), clean},
		{"", sparse, strings.ReplaceAll(sparse, ",", ".")},
		// These hold typed numbers only, which no mark may change.
		{"tipped", tripsAsExamples(trips(200)), tripsAsCSV(trips(200))},
	} {
		want, path := trainingPieces(t, Options{Label: c.label}, write(t, c.points)), write(t, c.commas)
		d, enc := scanned(t, Options{Label: c.label, Decimal: "comma"}, path)
		same(t, pieces(t, d, enc), want)
		same(t, testPieces(t, Options{}, enc, path), want)
	}
}
