package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/muster/muster/internal/codec/pyjson"
	"github.com/muster/muster/internal/testing/testkit"
)

func saveAs(t testing.TB, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	testkit.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// shown is a file as it was read. Each row has semicolons between its cells, or is the line and the cause of a bad row.
type shown struct {
	layout *Layout
	rows   []string
	err    error
}

func showPath(t testing.TB, path string, stated Dialect) shown {
	file, err := Detect(t.Context(), path, stated)
	if err != nil {
		return shown{err: err}
	}
	reader, err := OpenReader(t.Context(), file, Split{}, nil)
	if err != nil {
		return shown{err: err}
	}
	defer reader.Close()
	s := shown{layout: file.Layout}
	for r := new(Record); ; {
		err := reader.Next(r)
		if bad, ok := errors.AsType[*RowError](err); ok {
			s.rows = append(s.rows, fmt.Sprintf("line %d: %s", bad.Line, bad.Cause))
			continue
		} else if errors.Is(err, io.EOF) {
			return s
		} else if err != nil {
			return shown{err: err}
		}
		var cells []string
		for i := range file.Layout.Columns {
			cells = append(cells, r.Display(i))
		}
		for _, e := range r.Entries {
			cells = append(cells, fmt.Sprintf("%s=%v", r.At(e.Index), e.Value))
		}
		s.rows = append(s.rows, strings.Join(cells, ";"))
	}
}

func showText(t testing.TB, content string, stated Dialect) shown {
	return showPath(t, saveAs(t, "data", content), stated)
}

func (s shown) is(t testing.TB, columns string, rows ...string) {
	t.Helper()
	testkit.NoError(t, s.err)
	if got := strings.Join(s.layout.Columns, ";"); got != columns || !slices.Equal(s.rows, rows) {
		t.Errorf("got the columns %s and the rows\n%.2000s", got, strings.Join(s.rows, "\n"))
	}
}

func (s shown) hasTypes(t testing.TB, want ...Type) {
	t.Helper()
	if !slices.Equal(s.layout.Types, want) {
		t.Errorf("got the types %+v, want %+v", s.layout.Types, want)
	}
}

func (s shown) isRefused(t testing.TB, texts ...string) {
	t.Helper()
	if _, ok := errors.AsType[*DataError](s.err); !ok {
		t.Fatalf("got %v and %+v, want a refusal with %q", s.err, s.layout, texts)
	}
	for _, text := range texts {
		if !strings.Contains(s.err.Error(), text) {
			t.Errorf("%q is not in: %v", text, s.err)
		}
	}
}

func encoded(t testing.TB, e encoding.Encoding, text string) string {
	out, err := e.NewEncoder().String(text)
	testkit.NoError(t, err)
	return out
}

var (
	markedUTF16 = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	littleUTF16 = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	bigUTF16    = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

func TestTheMarkElseTheStatedEncodingElseUTF8(t *testing.T) {
	const text = "город,y\nМосква,1\nОмск,0\n"
	for _, c := range []struct {
		content, stated string
		direct          bool
	}{
		{text, "", true},
		{text, "UTF8", true},
		{utf8Mark + text, "", true},
		{utf8Mark + text, "windows-1251", true},
		{encoded(t, markedUTF16, text), "", false},
		{encoded(t, markedUTF16, text), "windows-1251", false},
		{encoded(t, littleUTF16, text), "utf-16le", false},
		{encoded(t, bigUTF16, text), "utf-16be", false},
		{encoded(t, charmap.Windows1251, text), "cp1251", false},
		{encoded(t, simplifiedchinese.GBK, text), "gbk", false},
	} {
		s := showText(t, c.content, Dialect{Charset: c.stated})
		s.is(t, "город;y", "Москва;1", "Омск;0")
		if s.layout.Direct() != c.direct {
			t.Errorf("Direct is %v for %q", !c.direct, c.content)
		}
	}
	showText(t, encoded(t, markedUTF16, "a,y\n\ufffd,1\n"), Dialect{}).is(t, "a;y", "\ufffd;1")
	showText(t, "a,b,y\n\x00,\x00,1\nx,y,0\n", Dialect{}).is(t, "a;b;y", ";;1", "x;y;0")
}

func TestInvalidTextIsRefusedWhereverItLies(t *testing.T) {
	const many = headBytes / 4
	rows, late := "name,y\n"+strings.Repeat("plain,1\n", many), fmt.Sprint(many+2, ":")
	long := strings.Repeat("東", 300)
	for name, c := range map[string]struct{ content, stated, line string }{
		"title":               {"Caf\xe9s\nname,y\na,1\n", "", "line 1:"},
		"header":              {"caf\xe9,y\na,1\n", "", "line 1:"},
		"early":               {"name,y\na,1\nZ\xfcrich,0\n", "", "line 3:"},
		"after a mark":        {utf8Mark + "name,y\nZ\xfcrich,0\n", "latin1", "line 2:"},
		"late":                {rows + "Z\xfcrich,0\n", "", late},
		"in a bad row":        {rows + "Z\xfcrich,0,0\n", "", late},
		"in a quoted line":    {rows + "\"a\nZ\xfcrich\",0\n", "", late},
		"libsvm":              {strings.Repeat("1 1:0.5\n", many+1) + "0 caf\xe9:1\n", "", late},
		"JSON":                {strings.Repeat(`{"a":1}`+"\n", many+1) + "{\"a\":\"\xe9\"}\n", "", late},
		"Hive":                {strings.Repeat("plain\x011\n", many+1) + "\xe9\x010\n", "", late},
		"replaced":            {rows + encoded(t, japanese.ShiftJIS, "東") + "\x81,0\n", "shift_jis", late},
		"half a pair":         {encoded(t, markedUTF16, rows) + "\x00\xd8" + encoded(t, littleUTF16, ",1\n"), "", late},
		"little-endian":       {encoded(t, littleUTF16, rows), "", "line 1:"},
		"big-endian":          {encoded(t, bigUTF16, rows), "", "line 1:"},
		"UTF-16 with no zero": {encoded(t, littleUTF16, long+",y\n"+long+",1\n"), "", "line 1:"},
		"appended UTF-16":     {rows + encoded(t, bigUTF16, "plain,1\n"), "", late},
	} {
		t.Run(name, func(t *testing.T) {
			showText(t, c.content, Dialect{Charset: c.stated}).isRefused(t, c.line, "data.encoding")
		})
	}
	showText(t, encoded(t, littleUTF16, rows), Dialect{Format: Delimited}).isRefused(t, "data.encoding")
	for _, text := range []string{"name,y\nОмск,1\n", rows + "Омск,1\n"} {
		showText(t, text, Dialect{Charset: "windows-1251"}).isRefused(t, "the text is UTF-8", "data.encoding is windows-1251")
	}
}

func TestSparksQuotesAndWindowsPaths(t *testing.T) {
	lines := []string{
		`"TV 55\" black",1`, `TV 55" black;1`,
		`"TV 55"" black",2`, `TV 55" black;2`,
		`"55\"",3`, `55";3`,
		`"say \"a\", then b",4`, `say "a", then b;4`,
		`"{\"a\":\"b\\\\c\"}",5`, `{"a":"b\\c"};5`,
		`"C:\dir\",6`, `C:\dir\;6`,
		`"\\host\a,b\","7"`, `\\host\a,b\;7`,
		`"C:\\dir\\",""`, `C:\\dir\\;`,
		`"a\""b",9`, `a\"b;9`,
		"\"two\nand \\\"more\\\"\",10", "two\nand \"more\";10",
		`"D:\",11`, `D:\;11`,
	}
	var texts, want []string
	for pair := range slices.Chunk(lines, 2) {
		texts, want = append(texts, pair[0]+"\n"), append(want, pair[1])
	}
	for _, before := range []int{0, headBytes / 4} {
		text := "title,y\n" + strings.Repeat("plain,0\n", before) + strings.Join(texts, "")
		showText(t, text, Dialect{}).is(t, "title;y", append(slices.Repeat([]string{"plain;0"}, before), want...)...)
	}
	for start := range texts {
		showText(t, "title,y\nplain,0\n"+strings.Join(texts[start:], ""), Dialect{}).
			is(t, "title;y", append([]string{"plain;0"}, want[start:]...)...)
	}
	showText(t, "title,y\n"+texts[0], Dialect{Untyped: true}).is(t, "title;y", `"TV 55\" black";1`)
}

func TestReadsWhatSparkWrites(t *testing.T) {
	testkit.SeedProperties(100)
	escape := strings.NewReplacer(`"`, `\"`, `\`, `\\`)
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.StringOfN(rapid.RuneFrom([]rune(`ab,"\`)), 1, 8, -1)
		var text string
		var want []string
		for line, row := range rapid.SliceOfN(rapid.SliceOfN(cell, 3, 3), 1, 5).Draw(t, "rows") {
			written := slices.Clone(row)
			for i, value := range row {
				if strings.ContainsAny(value, `,"`) {
					written[i] = `"` + escape.Replace(value) + `"`
				}
				if strings.Contains(value, ",") && !strings.Contains(value, `"`) {
					// Nothing in such a cell shows that its backslashes were doubled.
					row[i] = escape.Replace(value)
				}
			}
			text += strings.Join(written, ",") + "\n"
			want = append(want, fmt.Sprintf("%d %q", line+1, row))
		}
		if got := readAll(layoutOf(Delimited, 3), strings.NewReader(text)); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestHivesText(t *testing.T) {
	text := strings.NewReplacer("^A", "\x01", "^B", "\x02", "^C", "\x03").Replace(`1^A"a, b^Ax^By^Ak^C2^Bl^C\N^Ac^Cred^A1^B\N^B3
0^Ac, d"^Az^Ak^C0.5^Ac^Cblue^Bd^C7^A4^B5^B6
0^A, e^A\N^A^A\N^A\N
`)
	s := showText(t, text, Dialect{})
	s.is(t, "1;2;3;4;5;6", `1;"a, b;x|y;k:2;c=red;1|NaN|3`, `0;c, d";z;k:0.5;c=blue|d=7;4|5|6`, `0;, e;\N;;\N;\N`)
	s.hasTypes(t, Type{}, Type{}, Type{List: true}, Type{Map: true}, Type{List: true}, Type{List: true})
	showText(t, "x\x01a\nz\x01b\n", Dialect{}).is(t, "1;2", "x;a", "z;b")
	showText(t, "1\x0112:30\n0\x0113:45\n", Dialect{}).is(t, "1;2", "1;12:30", "0;13:45")
	showText(t, "a\x01y\nb\x011\n", Dialect{Expected: []string{"y"}}).is(t, "a;y", "b;1")
	showText(t, "1,a\x01b\n0,c\n1,d\x01e\x01f\n", Dialect{}).is(t, "1;2", "1;a\x01b", "0;c", "1;d\x01e\x01f")
}

func TestRecBolesAtomicFiles(t *testing.T) {
	const header = "user_id:token\thist:token_seq\tv:float_seq\trating:float\n"
	text := header + "7\t3 17  9\t0.5 1\t4\n" + header + "8\t\t2 3\t5\n"
	s := showText(t, text, Dialect{Expected: []string{"rating"}})
	s.is(t, "user_id;hist;v;rating", "7;3|17|9;0.5|1;4", "8;;2|3;5")
	s.hasTypes(t, Type{Kind: Token}, Type{Kind: Token, List: true}, Type{Kind: Float, List: true}, Type{Kind: Float})
	showText(t, text, Dialect{Expected: []string{"rating:float"}}).is(t, "user_id;hist;v;rating:float", s.rows...)
	showText(t, text, Dialect{Untyped: true}).
		is(t, "user_id:token;hist:token_seq;v:float_seq;rating:float", "7;3 17  9;0.5 1;4", "8;;2 3;5")
}

func TestLabelsWithWeights(t *testing.T) {
	plain, weighted := Dialect{Trained: true}, Dialect{Trained: true, Weighted: true}
	for _, stated := range []Dialect{{}, plain, weighted} {
		showText(t, "# made by hand\n1:2.5 1:3 2:4 # one\n0:1 2:1\n1 3:1\n", stated).
			is(t, "label;weight", "1;2.5;1=3;2=4", "0;1;2=1", "1;1;3=1")
		showText(t, "-1:2 7:1\n+1:1 8:1\n", stated).is(t, "label;weight", "-1;2;7=1", "+1;1;8=1")
		showText(t, "2:3 qid:1 7:1\n", stated).is(t, "label;weight", "2;3;7=1")
		showText(t, "1:2 0:7:1\n0:1 1:8:1\n", stated).is(t, "label;weight", "1;2;7=1", "0;1;8=1")
		// These have no labels.
		showText(t, "1:0.5 2:1\n1:-1 2:3\n", stated).is(t, "label", ";1=0.5;2=1", ";1=-1;2=3")
		showText(t, "3:1 9:1\n4:1 8:1\n", stated).is(t, "label", ";3=1;9=1", ";4=1;8=1")
	}
	const sparse = "0:2.5 17:1\n1:1 33:1\n"
	showText(t, sparse, Dialect{}).is(t, "label;weight", "0;2.5;17=1", "1;1;33=1")
	showText(t, sparse, weighted).is(t, "label;weight", "0;2.5;17=1", "1;1;33=1")
	showText(t, sparse, plain).is(t, "label", ";0=2.5;17=1", ";1=1;33=1")
	showText(t, "1:2.5 17:1\n", weighted).isRefused(t, "label:weight", "index:value")
}

func TestJSONLines(t *testing.T) {
	s := showText(t, utf8Mark+`{"id":9007199254740993,"user":{"city":"Z\u00fcrich","geo":{"x":1}},"tags":["a","b"],"y":true}
{"y":false, "user":null, "tags":[], "id":18446744073709551615, "ads":[{"n":"p","bid":1.5},{"n":null,"bid":null},{"n":"q","bid":2}]}

{"user":{"city":"NA NaN","geo":{"x":NaN}},"tags":"c","id":null}`+"\r"+`
{"id":[1,"bad":
[1,2]
{"id":1,"id":2}
{"id":1} {"id":2}
{"user":{"geo":{"x":-Infinity}},"last":"cut \ud83d"}`, Dialect{})
	s.is(t, "id;user.city;user.geo.x;tags;y;ads.n;ads.bid;last",
		"9007199254740993;Zürich;1;a|b;true;;;",
		"18446744073709551615;;;;false;p|q;1.5|NaN|2;",
		";NA NaN;;c;;;;",
		`line 5: the line is not valid JSON at ":"`,
		"line 6: the line is not a JSON object",
		`line 7: the line has the key "id" twice`,
		"line 8: text follows the line's JSON object",
		";;-inf;;;;;cut \ufffd")
	text, texts := Type{Kind: String}, Type{Kind: String, List: true}
	s.hasTypes(t, Type{Kind: Integer}, text, Type{Kind: Float}, texts, Type{Kind: Boolean}, texts, Type{Kind: Float, List: true}, text)
}

func TestJSONShowsItsOrderOfDayAndMonth(t *testing.T) {
	for date, want := range map[string]Order{"31/01/2024": DayFirst, "01/31/2024": MonthFirst, "02/01/2024": UnknownOrder} {
		s := showText(t, `{"d":"01/02/2024"}`+"\n"+`{"d":"`+date+`"}`, Dialect{})
		if s.err != nil || s.layout.Dates != want {
			t.Errorf("%s gave %+v, %v", date, s.layout, s.err)
		}
	}
}

func TestSparksVectorsInJSON(t *testing.T) {
	s := showText(t, `{"f":{"type":0,"size":9,"indices":[2,7],"values":[0.5,3.0]},"y":1}
{"f":{"type":1,"values":[4.0,5.0]},"y":0}
{"f":null,"y":0}
{"f":{"type":0,"size":9,"indices":[2,7],"values":[0.5]},"y":1}
`, Dialect{})
	s.is(t, "f;y", "2:0.5|7:3.0;1", "0:4.0|1:5.0;0", ";0", `line 4: the sparse vector "f" does not have one value for each index`)
	s.hasTypes(t, Type{Kind: Integer, Map: true}, Type{Kind: Integer})
	const dense = `{"f":{"type":1,"values":[4,5]},"y":0}`
	showText(t, dense, Dialect{}).is(t, "f.type;f.values;y", "1;4|5;0")
	showText(t, dense, Dialect{Expected: []string{"f"}}).is(t, "f;y", "0:4|1:5;0")
}

func TestJSONUpToItsLimits(t *testing.T) {
	keys := func(n int) shown {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, `"k%d":1%s`, i, map[bool]string{true: "}}\n{\"m\":{", false: ","}[i%1000 == 999])
		}
		return showText(t, `{"m":{`+text.String()+`"k0":1}}`, Dialect{})
	}
	if s := keys(MaxColumns); s.err != nil || len(s.layout.Columns) != MaxColumns {
		t.Errorf("at the limit: %v", s.err)
	}
	keys(MaxColumns+1).isRefused(t, "limit of 20000", `"m.k20000"`, "record 21")

	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-1) + "1" + strings.Repeat("]", depth-1) + "}\n"
	}
	showText(t, nested(maxJSONDepth)+nested(maxJSONDepth+1), Dialect{}).is(t, "a", "1", "line 2: "+errJSONDepth.Error())
	name := strings.Repeat("k", maxJSONName)
	showText(t, `{"`+name+`":1}`+"\n"+`{"k`+name+`":1}`, Dialect{}).is(t, name, "1", "line 2: "+errJSONName.Error())
}

// FuzzJSON holds the walker to the standard library's verdict on a line, and reads the line with the columns that it gave.
func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"a":[{"b":"\u00e9"},null,[]],"":{"c":-1e3},"a.b":NaN}`))
	f.Add([]byte(`{"f":{"size":9,"indices":[2],"values":[0.5]}}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		line = Trim(bytes.ToValidUTF8(line, nil))
		if len(line) == 0 {
			return
		}
		keys, before := jsonKeys{index: map[string]int{}}, string(line)
		err := keys.noteLine(new(jsonWalker), line)
		valid := line[0] == '{' && json.Valid(pyjson.AppendStandard(nil, line))
		if valid != (err == nil) && !errors.Is(err, errJSONDepth) && !errors.Is(err, errJSONName) || string(line) != before {
			t.Fatalf("valid is %v, and the walk gave %v", valid, err)
		}
		layout := &Layout{Format: JSONL, Newline: '\n'}
		layout.Columns, layout.Types = keys.columns(nil)
		var r Record
		if newJSONRows(layout).decode(&r, line) != nil {
			return
		}
		for i := range layout.Columns {
			if cell := r.Display(i); strings.ToValidUTF8(cell, "") != cell {
				t.Fatalf("cell %d is %q", i, cell)
			}
		}
	})
}

// FuzzDialects checks that rows depend neither on how the bytes arrive nor on the rows before them.
func FuzzDialects(f *testing.F) {
	for _, seed := range []string{"\"a\\\"\",1\n\"C:\\\",2\n\"\n\\\"\",3", "a\x02b\x01k\x031\n", "a b,c\n", "1:2 3:4\n5 6:7\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		spark, hive, recBole, weighted := layoutOf(Delimited, 2), layoutOf(Delimited, 2), layoutOf(Delimited, 2), layoutOf(LibSVM, 2)
		hive.Layout.Hive, hive.Layout.Delimiter, hive.Layout.Types = true, hiveCell, []Type{{List: true}, {Map: true}}
		recBole.Layout.RecBole, recBole.Layout.Types = true, []Type{{List: true}, {List: true}}
		weighted.Layout.Weighted = true
		for _, file := range []File{spark, hive, recBole, weighted} {
			whole := readAll(file, bytes.NewReader(data))
			if dripped := readAll(file, iotest.OneByteReader(bytes.NewReader(data))); !slices.Equal(whole, dripped) {
				t.Fatalf("%q, and byte by byte %q", whole, dripped)
			}
			var p, fresh Parser
			var r, again Record
			for p.Reset(file, bytes.NewReader(data)); p.Next(&r) == nil; {
				fresh.Reset(file, bytes.NewReader(data[r.Offset:]))
				if err := fresh.Next(&again); err != nil || again.Display(0) != r.Display(0) || r.Offset+fresh.Offset() != p.Offset() {
					t.Fatalf("the row at %d is another when it is read first: %v", r.Offset, err)
				}
			}
		}
	})
}

func TestUTF8UnderAnotherEncodingIsRefusedBeforeAnyRow(t *testing.T) {
	path := saveAs(t, "data", "city,y\n"+strings.Repeat("Oslo,1\n", headBytes)+"Москва,0\n")
	_, err := Detect(t.Context(), path, Dialect{Charset: "windows-1251"})
	shown{err: err}.isRefused(t, "the text is UTF-8")
}
