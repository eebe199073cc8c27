//go:build linux

package files

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
)

func asJSON(from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&text, `{"user":"u%d","price":%d.5,"n":%d}`+"\n", n%7, n%11, n)
	}
	return text.String()
}

func asParquet(t *testing.T, from, to int, groupRows int64) string {
	type record struct {
		User  string  `parquet:"user"`
		Price float64 `parquet:"price"`
		N     int64   `parquet:"n"`
	}
	var records []record
	for n := from; n < to; n++ {
		records = append(records, record{fmt.Sprint("u", n%7), float64(n%11) + 0.5, int64(n)})
	}
	var b bytes.Buffer
	must(t, parquet.Write(&b, records, parquet.MaxRowsPerRowGroup(groupRows)))
	return b.String()
}

func asExamples(from, to int) string {
	message := func(number protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
	}
	named := func(name string, kind protowire.Number, value []byte) []byte {
		return message(1, message(1, []byte(name)), message(2, message(kind, message(1, value))))
	}
	var out []byte
	for n := from; n < to; n++ {
		data := message(1, named("user", 1, fmt.Append(nil, "u", n%7)), named("n", 3, protowire.AppendVarint(nil, uint64(n))),
			named("price", 2, binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(n%11)+0.5))))
		for _, field := range [][]byte{binary.LittleEndian.AppendUint64(nil, uint64(len(data))), data} {
			out = binary.LittleEndian.AppendUint32(append(out, field...), compute.TFRecordChecksum(field))
		}
	}
	return string(out)
}

// sameAsBatch fails unless the rig's ranges, read from the last to the first and then in order, have the rows of a batch job.
func (r *rig) sameAsBatch(path string) {
	r.t.Helper()
	r.settle()
	stream, err := dataset.OpenStream(r.t.Context(), []string{path}, r.config.Data, r.enc, dataset.StreamOptions{Labels: true})
	must(r.t, err)
	defer stream.Close()
	batch, err := stream.Next(r.t.Context(), math.MaxInt)
	must(r.t, err)
	end := batch.Rows.Len()
	for _, at := range slices.Backward(r.ranges) {
		read, err := r.reader.Read(r.t.Context(), at)
		must(r.t, err)
		var got, want feature.Rows
		got.TakeRange(read.Good, 0, read.Good.Len())
		want.TakeRange(batch.Rows, end-got.Len(), end)
		end -= got.Len()
		if !reflect.DeepEqual(got, want) || at.Rows > r.limits.rows+1 {
			r.t.Fatalf("the range of %d rows from row %d is %v, want %v", at.Rows, end, got, want)
		}
	}
	if end != 0 || r.bad != 0 || len(r.got) != batch.Rows.Len() {
		r.t.Fatalf("%d of %d rows came, and %d were bad; the notes are %q", len(r.got), batch.Rows.Len(), r.bad, r.notes)
	}
}

func TestEveryFormatIsCutIntoRangesWithTheRowsOfABatchJob(t *testing.T) {
	t.Parallel()
	const count = 400
	text := header + rows(0, count)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	zst, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	defer zst.Close()
	var sparse, pixels, labels strings.Builder
	for n := range count {
		fmt.Fprintf(&sparse, "%d %d:1 %d:0.5\n", n, n%7+1, n%11+10)
		pixels.Write([]byte{byte(n), byte(n % 7), 3, 4})
		labels.WriteByte(byte(n % 100))
	}
	const idxCount = "\x00\x00\x01\x90"
	for name, content := range map[string]string{
		"a.csv": text, "a.csv.gz": gzipped(text), "a.zst": string(zst.EncodeAll([]byte(text), nil)), "utf16.csv": utf16,
		"excel.csv":  "\ufeffReport\r\n" + strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(text),
		"quoted.csv": header + strings.ReplaceAll(strings.ReplaceAll(rows(0, count), "u1,", "\"u,\n1\","), "u2,", `"u2",`),
		"a.jsonl":    asJSON(0, count), "a.jsonl.gz": gzipped(asJSON(0, count)), "a.tfrecord": asExamples(0, count),
		"one-group.parquet": asParquet(t, 0, count, count), "tiny-groups.parquet": asParquet(t, 0, count, 3),
		"a.parquet.gz": gzipped(asParquet(t, 0, count, 25)), "a.libsvm": sparse.String(),
		"images-idx3": "\x00\x00\x08\x03" + idxCount + "\x00\x00\x00\x02\x00\x00\x00\x02" + pixels.String(),
	} {
		for _, small := range []int64{10, 1 << 20} {
			t.Run(fmt.Sprint(name, small), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, func(r *rig) { r.limits.rows, r.limits.small = 10, small })
				r.place("shop=a/"+name, content)
				if name == "images-idx3" {
					r.place("shop=a/labels-idx1", "\x00\x00\x08\x01"+idxCount+labels.String())
				}
				if name == "a.libsvm" || name == "images-idx3" {
					r.config.Data.Label = ""
				} else {
					r.config.Data.Categorical = []string{"shop"}
				}
				var err error
				_, r.enc, err = dataset.Scan(t.Context(), []string{r.dir}, r.config.Data)
				must(t, err)
				r.restart()
				// The file is too long for one arrival, so a new coordinator goes on in its middle.
				r.step()
				if small == 10 {
					r.restart()
				}
				r.sameAsBatch(r.dir)
			})
		}
	}
}

func TestALargeParquetFileIsReadInPlace(t *testing.T) {
	t.Parallel()
	const count = 80_000
	r := newRig(t)
	r.place("a.parquet", asParquet(t, 0, count, 50_000))
	r.want(span(0, count))
	r.rename("a.parquet", "done/b.parquet")
	r.want()
	if read, err := r.reader.Read(t.Context(), r.ranges[1]); err != nil || !slices.Equal(numbersOf(read), span(4096, 8192)) {
		t.Errorf("the second range cannot be read again: %v", err)
	}
	info, err := os.Stat(r.path("done/b.parquet"))
	must(t, err)
	r.write("done/b.parquet", asParquet(t, 1, count+1, 50_000))
	if _, err := r.reader.Read(t.Context(), r.ranges[2]); err == nil || info.Size() <= smallParquet {
		t.Errorf("a range of a rewritten file of %d bytes gives %v", info.Size(), err)
	}
}

func TestAFewRowsAreSpelledAsTheSampleIs(t *testing.T) {
	t.Parallel()
	const top = "app;amount;born;seen;n\n"
	sample := top
	for n := range 300 {
		sample += fmt.Sprintf("v%d;%d,%d;%02d/%02d/1990;%02d/%02d/2024;%d\n", n%3, 7*n, n%10, n%28+1, n%12+1, n%12+1, n%28+1, n)
	}
	for name, c := range map[string]struct{ few, meaning string }{
		// The app's version has a point, and the date of birth has its day first. Neither speaks for the other columns.
		"misleading": {"1.2;1.500;25/03/1990;01/02/2024;1\n", "1.2;1500;1990-03-25;2024-01-02;1\n"},
		"no sign":    {"v1;1.500;01/02/1990;01/02/2024;1\n", "v1;1500;1990-02-01;2024-01-02;1\n"},
		"other mark": {"v1;1.25;25/03/1990;01/02/2024;1\n", "v1;1,25;1990-03-25;2024-01-02;1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			options := numbered
			options.Numeric = []string{"amount"}
			r := rigIn(t, t.TempDir(), learn(t, options, sample))
			r.place("few.csv", top+c.few)
			r.write("../meaning.csv", top+c.meaning)
			r.sameAsBatch(r.path("../meaning.csv"))
		})
	}
}
