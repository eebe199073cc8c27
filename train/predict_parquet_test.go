package train_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/train"
)

// typedColumns writes a file with a column of each type, and two more that hold the id in other types.
const typedColumns = `
import sys, uuid, datetime as dt, decimal, pyarrow as pa, pyarrow.parquet as pq
D, T = decimal.Decimal, dt.datetime(2024, 2, 29, 1, 2, 3, 456789)
t = pa.table({
    "shop": ["s1", "s2", "s3"], "item": ["i1", "i2", "i3"], "price": [0.1, None, -1.5],
    "id": pa.array([2**63 - 1, None, -7]), "unsigned": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "small": pa.array([-3, None, 4], pa.int8()), "ratio": pa.array([0.1, None, 1e30], pa.float32()), "yes": [True, None, False],
    "text": [" =1+1 ", "", None], "bytes": [b"\xff\x00", None, b""], "day": [T.date(), None, T.date()], "local": [T, None, T],
    "utc": pa.array([T, None, T], pa.timestamp("ns", "UTC")), "clock": [T.time(), None, T.time()],
    "money": pa.array([D("-12.30"), None, D("1e20")], pa.decimal128(30, 2)),
    "tags": [["a|b", None, " c"], [], ["d"]], "seen": [[1, 2], [3], []]})
pq.write_table(t, sys.argv[1] + "/typed.parquet")
pq.write_table(t.set_column(3, "id", pa.array(["007", "NA", "x"])), sys.argv[1] + "/strings.parquet")
pq.write_table(t.set_column(3, "id", pa.nulls(3)), sys.argv[1] + "/nulls.parquet")
pq.write_table(t.slice(0, 0), sys.argv[1] + "/empty.parquet")`

const readBack = `
import sys, os, duckdb, pandas, polars, pyarrow as pa, pyarrow.parquet as pq
os.chdir(sys.argv[1])
kept, scores = sys.argv[2].split(), pandas.read_csv("scores.csv", keep_default_na=False)
for read in (pq.read_table, lambda p: polars.read_parquet(p).to_arrow(), lambda p: pa.table(duckdb.read_parquet(p))):
    given, got = read("typed.parquet"), read("typed.out")
    assert got.column_names == kept + list(scores.columns), got.column_names
    for name in kept:
        # Narrow integers are written as wide ones.
        same = got[name].to_pylist() == given[name].to_pylist() if name == "small" else got[name].equals(given[name])
        assert same, (name, got[name], given[name])
    for name in scores:
        for ours, text in zip(got[name].to_pylist(), scores[name], strict=True):
            assert ours == text.removeprefix("'") if name == "class" else abs(ours - text) < 1e-8, (name, ours, text)
    assert read("empty.out").schema == got.schema and len(read("empty.out")) == 0
    assert read("nulls.out")["id"].to_pylist() == [None] * 3 + [2**63 - 1, None, -7]
    assert read("mixed.out")["id"].to_pylist() == [str(2**63 - 1), None, "-7", "007", "NA", "x"]
    assert read("text.out")["id"].to_pylist() == ["007", "=A1", None, "1e3"] * 500
print(1)`

func TestOtherProgramsReadParquetPredictions(t *testing.T) {
	t.Parallel()
	needPython(t)
	r, dir := newTrial(t, table(t, "multiclass", 300, 1)), t.TempDir()
	r.Config.Train.Epochs = 1
	r.run(t)
	p := r.predictor(t)
	python(t, "", "-c", typedColumns, dir)
	text := write(t, "rows.csv", "shop,item,price,id\n"+strings.Repeat("s1,i1,0.5,007\ns2,i2,-1,=A1\ns3,i3,1,\ns0,i4,0,1e3\n", 500))
	in := func(names ...string) (in train.Input) {
		for _, name := range names {
			in.Paths = append(in.Paths, filepath.Join(dir, name+".parquet"))
		}
		return in
	}
	create := func(name string) *os.File {
		file := must(os.Create(filepath.Join(dir, name)))(t)
		t.Cleanup(func() { file.Close() })
		return file
	}
	const kept = "yes id unsigned small ratio text bytes day local utc clock money tags seen price"
	for _, err := range []error{
		p.WriteCSV(t.Context(), create("scores.csv"), in("typed")),
		p.WriteParquet(t.Context(), create("typed.out"), in("typed"), strings.Fields(kept)...),
		p.WriteParquet(t.Context(), create("empty.out"), in("empty"), strings.Fields(kept)...),
		p.WriteParquet(t.Context(), create("nulls.out"), in("nulls", "typed"), "id"),
		p.WriteParquet(t.Context(), create("mixed.out"), in("typed", "strings"), "id"),
		p.WriteParquet(t.Context(), create("text.out"), train.Input{Paths: []string{text}}, "id"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	python(t, "", "-c", readBack, dir, kept)
}
