package serve

import (
	"fmt"
	"math"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/cmd/internal/serve/oip"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/train"
)

func withoutModel() *Server { return &Server{config: testkit.Must(Config{Dir: "job"}.Resolve())} }

// decodeREST reads a request that has one input, and perhaps binary data.
func decodeREST(input, binary string) (*tensorRequest, error) {
	text := `{"inputs":[{"name":"x",` + input + `}]}`
	request := &tensorRequest{tensors: tensors{server: withoutModel()}}
	return request, request.decode([]byte(text+binary), strconv.Itoa(len(text)))
}

func show(c train.Column) string {
	return fmt.Sprintf("%d %q %v %v %v %v %v", c.Kind, c.Text, c.Ints, c.Uints, c.Floats, c.Bools, c.Ends)
}

func TestEachDatatypeMeansTheSameInEveryForm(t *testing.T) {
	for datatype, c := range map[string]struct {
		json, binary string
		typed        *oip.Contents
		want         train.Column
	}{
		"BOOL": {
			"true,false", "\x01\x00", &oip.Contents{Bools: []bool{true, false}},
			train.Column{Kind: train.Bool, Bools: []bool{true, false}},
		},
		"INT8": {"-128,7", "\x80\x07", &oip.Contents{Int32S: []int32{-128, 7}}, train.Column{Kind: train.Int, Ints: []int64{-128, 7}}},
		"INT16": {
			"-2,256", "\xfe\xff\x00\x01", &oip.Contents{Int32S: []int32{-2, 256}},
			train.Column{Kind: train.Int, Ints: []int64{-2, 256}},
		},
		"INT32": {
			"-1,1", "\xff\xff\xff\xff\x01\x00\x00\x00",
			&oip.Contents{Int32S: []int32{-1, 1}}, train.Column{Kind: train.Int, Ints: []int64{-1, 1}},
		},
		"INT64": {
			"9007199254740993,-1", "\x01\x00\x00\x00\x00\x00\x20\x00" + strings.Repeat("\xff", 8),
			&oip.Contents{Int64S: []int64{1<<53 + 1, -1}}, train.Column{Kind: train.Int, Ints: []int64{1<<53 + 1, -1}},
		},
		"UINT8": {"255,0", "\xff\x00", &oip.Contents{Uint32S: []uint32{255, 0}}, train.Column{Kind: train.Uint, Uints: []uint64{255, 0}}},
		"UINT16": {
			"65535,1", "\xff\xff\x01\x00", &oip.Contents{Uint32S: []uint32{65535, 1}},
			train.Column{Kind: train.Uint, Uints: []uint64{65535, 1}},
		},
		"UINT32": {
			"4294967295,0", "\xff\xff\xff\xff\x00\x00\x00\x00",
			&oip.Contents{Uint32S: []uint32{math.MaxUint32, 0}}, train.Column{Kind: train.Uint, Uints: []uint64{math.MaxUint32, 0}},
		},
		"UINT64": {
			"18446744073709551615,0", strings.Repeat("\xff", 8) + strings.Repeat("\x00", 8),
			&oip.Contents{Uint64S: []uint64{math.MaxUint64, 0}}, train.Column{Kind: train.Uint, Uints: []uint64{math.MaxUint64, 0}},
		},
		"FP16": {
			"1.5,-2", "\x00\x3e\x00\xc0", &oip.Contents{Float32S: []float32{1.5, -2}},
			train.Column{Kind: train.Float32, Floats: []float64{1.5, -2}},
		},
		"BF16": {
			"1.5,-2", "\xc0\x3f\x00\xc0", &oip.Contents{Float32S: []float32{1.5, -2}},
			train.Column{Kind: train.Float32, Floats: []float64{1.5, -2}},
		},
		"FP32": {
			"0.1,NaN", "\xcd\xcc\xcc\x3d\x00\x00\xc0\x7f", &oip.Contents{Float32S: []float32{0.1, float32(math.NaN())}},
			train.Column{Kind: train.Float32, Floats: []float64{float64(float32(0.1)), math.NaN()}},
		},
		"FP64": {
			"-Infinity,null", "\x00\x00\x00\x00\x00\x00\xf0\xff\x00\x00\x00\x00\x00\x00\xf8\x7f",
			&oip.Contents{Float64S: []float64{math.Inf(-1), math.NaN()}},
			train.Column{Kind: train.Float64, Floats: []float64{math.Inf(-1), math.NaN()}},
		},
		"BYTES": {
			`"a\"],\u00e9 NaN", null`, "\x0a\x00\x00\x00a\"],é NaN\x00\x00\x00\x00",
			&oip.Contents{Texts: [][]byte{[]byte(`a"],é NaN`), nil}}, train.Column{Text: []string{`a"],é NaN`, ""}},
		},
	} {
		for shape, ends := range map[[2]int64][]int{{2, 1}: nil, {1, 2}: {2}} {
			c.want.Ends = ends
			head := fmt.Sprintf(`"datatype":%q,"shape":[%d,%d],`, datatype, shape[0], shape[1])
			tensor := &oip.Tensor{Name: "x", Datatype: datatype, Shape: shape[:], Contents: c.typed}
			raw := &oip.InferRequest{Inputs: []*oip.Tensor{tensor}, RawInputContents: [][]byte{[]byte(c.binary)}}
			binarySize := fmt.Sprintf(`"parameters":{"binary_data_size":%d}`, len(c.binary))
			for form, got := range map[string]*inference{
				"JSON":   &testkit.Must(decodeREST(head+`"data":[[`+c.json+`]]`, "")).inference,
				"binary": &testkit.Must(decodeREST(head+binarySize, c.binary)).inference,
				"typed":  testkit.Must(withoutModel().inferenceOf(&oip.InferRequest{Inputs: []*oip.Tensor{tensor}})),
				"raw":    testkit.Must(withoutModel().inferenceOf(raw)),
			} {
				if got := show(got.columns[0]); got != show(c.want) {
					t.Errorf("%s of shape %v in %s form is %s, want %s", datatype, shape, form, got, show(c.want))
				}
			}
		}
	}
	request := testkit.Must(decodeREST(`"datatype":"INT64","shape":[2],"data":[7,null]`, ""))
	if got, want := show(request.columns[0]), show(train.Column{Text: []string{"7", ""}}); got != want {
		t.Errorf("whole numbers with a null are %s, want %s", got, want)
	}
	request = testkit.Must(decodeREST(`"datatype":"INT64","shape":[1,3],"data":[7,null,9]`, ""))
	if got, want := show(request.columns[0]), show(train.Column{Text: []string{"7", "NaN", "9"}, Ends: []int{3}}); got != want {
		t.Errorf("a vector of whole numbers with a null is %s, want %s", got, want)
	}
}

func TestABadTensorIsNamedAndAllocatesNothing(t *testing.T) {
	const four = `"parameters":{"binary_data_size":4}`
	for _, c := range [][3]string{
		{`"datatype":"INT8","shape":[2,2],"data":[1,2,3,300]`, "", `row 2: column x holds "300", which is not of its datatype INT8`},
		{`"datatype":"INT64","shape":[2],"data":[null,1.5]`, "", `row 2: column x holds "1.5"`},
		{`"datatype":"FP64","shape":[1],"data":["a"]`, "", `row 1: column x holds "a"`},
		{`"datatype":"BYTES","shape":[1],"data":[{"a":1}]`, "", "row 1: column x holds"},
		{`"datatype":"STRING","shape":[1],"data":["a"]`, "", `input "x": the datatype "STRING" is unknown`},
		{`"datatype":"FP64","shape":[1],"data":[1,2]`, "", "calls for 1 values, and its data has more"},
		{`"datatype":"FP64","data":[1]`, "", "it needs a shape"},
		{`"datatype":"FP64","shape":[-1],"data":[1]`, "", "negative"},
		{`"datatype":"FP64","shape":[1]`, "", "either data or"},
		{`"datatype":"FP64","shape":[1,1,1,1,1,1,1,1,1],"data":[1]`, "", "more dimensions"},
		{`"datatype":"FP64","shape":[65537],"data":[1]`, "", "more rows than the limit"},
		{`"datatype":"FP64","shape":[4294967296,4294967296],"data":[]`, "", "more values than the limit"},
		{`"datatype":"BYTES","shape":[60000,60],"data":["a"]`, "", "calls for 3600000 values, and its data has 1"},
		{`"datatype":"FP64","shape":[60000,60],` + four, "1234", "call for 28800000 bytes, and its data has 4"},
		{`"datatype":"BYTES","shape":[60000,60],` + four, "\x00\x00\x00\x00", "its data has 1"},
		{`"datatype":"BYTES","shape":[1],` + four, "\xff\xff\xff\xff", "its data ends within value 1"},
		{`"datatype":"FP32","shape":[1],` + four, "12", "the body has 2 bytes left"},
		{`"datatype":"FP32","shape":[1],` + four, "12345", "1 bytes more than"},
		{`"datatype":"FP32","shape":[1],"data":[1,]`, "", "not valid JSON at byte"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decodeREST(c[0], c[1])
		runtime.ReadMemStats(&after)
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s gave %v, want %q", c[0], err, c[2])
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 200<<10 {
			t.Errorf("%s allocated %d bytes", c[0], allocated)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"id":"a","parameters":{"top":3},"inputs":[{"name":"exclude","datatype":"BYTES","shape":[1,2],"data":[["a\\","b"]]}]}`, 0)
	f.Add(`{"inputs":[{"name":"x","datatype":"BYTES","shape":[1],"parameters":{"binary_data_size":5}}],"outputs":[{}]}`+
		"\x01\x00\x00\x00a", 5)
	f.Add(`{"shared":{"u":NaN},"rows":[{"a":{"b":[1,null]}},{"a":2}],"exclude":[1],"top":2}`, 0)
	server := withoutModel()
	f.Fuzz(func(t *testing.T, body string, binary int) {
		request := &tensorRequest{tensors: tensors{server: server}}
		asTensors := request.decode([]byte(body), strconv.Itoa(len(body)-binary))
		rows := &rowRequest{server: server, inference: inference{top: defaultTop}}
		asRows := readDocument([]byte(body), rows.decode)
		if asRows == nil {
			asRows = rows.makeColumns(nil)
		}
		for _, err := range []error{asTensors, asRows} {
			if err != nil && status.Code(err) != codes.InvalidArgument {
				t.Errorf("the fault is the client's, but the error is %v", err)
			}
		}
	})
}
