package variable

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/compute"
	"github.com/muster/muster/internal/params/frame"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/testing/testkit"
)

func rowwise() *pb.Optimizer {
	return &pb.Optimizer{Kind: pb.Optimizer_ROWWISE_ADAGRAD, Rate: 2, Start: 11, Epsilon: 1}
}

func jointOf(parts ...*pb.Variable) *pb.Variable {
	v := &pb.Variable{Name: "joint", Kind: pb.Variable_TABLE}
	for i, part := range parts {
		part.Id, part.Name = uint64(i+1), string(rune('a'+i))
		v.Parts = append(v.Parts, part)
		v.Size += part.Size
	}
	return v
}

func (h held) part(i int) held { return held{TableOf(h.Share).partAt(i), h.t, Parts(h.v)[i]} }

func (h held) states(saved uint8, keys ...uint64) []float32 {
	out := make([]float32, len(keys)*TableOf(h.Share).own.stateLength(int(h.v.Size)))
	testkit.NoError(h.t, h.Read(&frame.Share{Op: frame.Op{Kind: frame.LookupState, Saved: saved}, IDs: keys}, compute.Bytes(out)))
	return out
}

// shown is all that can be read of some keys of a table.
func (h held) shown(keys []uint64) (all []float32) {
	for saved := range uint8(2) {
		page := testkit.Must(TableOf(h.Share).Scan(saved == 1, 0))
		all = slices.Concat(all, page.Rows, h.states(saved, keys...))
		all = append(all, h.read(frame.Op{Kind: frame.Pull, Saved: saved}, keys...)...)
		all = append(all, h.read(frame.Op{Kind: frame.Lookup, Saved: saved}, keys...)...)
	}
	var page Page
	touched, _ := TableOf(h.Share).Touched()
	TableOf(h.Share).ReadTouched(touched, 0, &page)
	all = append(all, page.Weights...)
	walk := TableOf(h.Share).Walk()
	defer walk.Close()
	walk.Next(&page)
	return append(all, page.Weights...)
}

func TestRowwiseAdagradKeepsOneSumARow(t *testing.T) {
	v := tableOf(2)
	v.Optimizer, v.Memory = rowwise(), 2
	h, key := hold(t, v), []uint64{5}
	// The means of the squares are 25 and then 64.
	h.push(key, 1, 7)
	h.push(key, 8, -8)
	want := []float64{-2.0/7 - 16.0/11, -14.0/7 + 16.0/11}
	for i, weight := range h.pull(key...) {
		if math.Abs(float64(weight)-want[i]) > 1e-6 {
			t.Errorf("weight %d is %v, want %v", i, weight, want[i])
		}
	}
	if got := h.reloaded().states(0, 5, 6); !slices.Equal(got, []float32{100, 2, 11, 0}) {
		t.Errorf("the sums and steps of that row and of an absent one are %v", got)
	}
	weights := h.pull(key...)
	h.push(key, 0, 0)
	if got := h.states(0, 5); !slices.Equal(got, []float32{50, 2}) || !slices.Equal(h.pull(key...), weights) {
		t.Errorf("forgetting has left the state %v and the weights %v", got, h.pull(key...))
	}
	if whole, _, _ := h.Sizes(); whole != 4*(4+2+1) {
		t.Errorf("the row takes %d bytes", whole)
	}
}

func TestThePartsOfAJointTableAreAsTablesApart(t *testing.T) {
	testkit.SeedProperties(60)
	summing := append([]*pb.Optimizer{rowwise()}, summingOptimizers...)
	others := []*pb.Optimizer{sgd(), {Kind: pb.Optimizer_ADAM, Rate: 0.1, Beta1: 0.9, Beta2: 0.5, Epsilon: 1e-7}}
	rapid.Check(t, func(r *rapid.T) {
		memory, optimizers := uint32(4), summing
		if rapid.Bool().Draw(r, "any optimizer") {
			memory, optimizers = 0, slices.Concat(summing, others)
		}
		var parts []*pb.Variable
		for range rapid.IntRange(1, 3).Draw(r, "parts") {
			part := tableOf(rapid.SampledFrom([]uint64{1, 3, 8}).Draw(r, "width"))
			part.Optimizer, part.Init = rapid.SampledFrom(optimizers).Draw(r, "optimizer"), &pb.Init{Kind: pb.Init_UNIFORM, Scale: 1}
			parts = append(parts, part)
		}
		v := jointOf(parts...)
		v.Memory, v.SavesState = memory, rapid.Bool().Draw(r, "saves state")
		v.MinCount, v.MaxAge = rapid.Uint32Range(0, 3).Draw(r, "count"), rapid.SampledFrom([]uint32{0, 3}).Draw(r, "age")
		joint, restored := hold(t, v), held{}
		TableOf(joint.Share).StartJournal()
		var apart []held
		for _, part := range Parts(v) {
			part.MinCount, part.MaxAge = v.MinCount, v.MaxAge
			table := hold(t, part)
			TableOf(table.Share).StartJournal()
			apart = append(apart, table)
		}
		keys := rapid.SliceOfNDistinct(rapid.Uint64Range(0, 12), 1, 8, rapid.ID)
		write := func(r *rapid.T, kind frame.Kind) {
			ids := keys.Draw(r, "keys")
			var count, whole []float32
			if kind == frame.Push && v.MinCount > 1 {
				count = []float32{1}
			}
			each := make([][]float32, len(parts))
			for range ids {
				for i, part := range parts {
					row := rapid.SliceOfN(rapid.Float32Range(-2, 2), int(part.Size), int(part.Size)).Draw(r, "row")
					whole, each[i] = append(whole, row...), slices.Concat(each[i], row, count)
				}
				whole = append(whole, count...)
			}
			joint.write(kind, 0.5, ids, whole...)
			for i, table := range apart {
				table.write(kind, 0.5, ids, each[i]...)
			}
		}
		r.Repeat(map[string]func(*rapid.T){
			"push":     func(r *rapid.T) { write(r, frame.Push) },
			"push too": func(r *rapid.T) { write(r, frame.Push) },
			"set":      func(r *rapid.T) { write(r, frame.Set) },
			"save": func(*rapid.T) {
				for _, table := range append(apart, joint) {
					table.save()
				}
			},
			"checkpoint": func(r *rapid.T) {
				restored, _ = joint.catchUp(restored)
				for i := range parts {
					if !slices.Equal(restored.part(i).lookup(series(0, 13)...), apart[i].lookup(series(0, 13)...)) {
						r.Fatalf("part %d differs once it is restored", i)
					}
				}
			},
			"": func(r *rapid.T) {
				for i, table := range apart {
					if got, want := joint.part(i).shown(series(0, 13)), table.shown(series(0, 13)); !slices.Equal(got, want) {
						r.Fatalf("part %d shows %v, want %v", i, got, want)
					}
				}
			},
		})
	})
}

func TestSettingOnePartLeavesTheOthers(t *testing.T) {
	a, b := tableOf(1), tableOf(2)
	a.Optimizer, a.Init = &pb.Optimizer{Kind: pb.Optimizer_MOMENTUM, Rate: 1}, &pb.Init{Scale: 5}
	b.Optimizer = rowwise()
	joint := hold(t, jointOf(a, b))
	joint.push([]uint64{1}, 2, 1, 7)
	joint.part(1).write(frame.Set, 1, []uint64{1, 2}, 10, 11, 20, 21)
	joint.part(1).write(frame.SetState, 1, []uint64{2}, 99, 3)
	if got := joint.lookup(1, 2); !slices.Equal(got, []float32{3, 10, 11, 5, 20, 21}) {
		t.Errorf("the rows are %v", got)
	}
	states := slices.Concat(joint.part(0).states(0, 1, 2), joint.part(1).states(0, 1, 2))
	if !slices.Equal(states, []float32{2, 0, 0, 3, 11, 0, 99, 3}) {
		t.Errorf("the states are %v", states)
	}
	if push := writeOp(frame.Push, []uint64{1}, 1, 1, 1); joint.part(1).Fits(&push.Op) {
		t.Error("a part takes a push")
	}
}

func TestAJointTableKeepsToItsBudgetWhicheverPartIsSet(t *testing.T) {
	v := jointOf(tableOf(1), tableOf(8))
	v.MaxBytes = uint64(16 * rowBytes(9))
	joint := hold(t, v)
	for key := range uint64(40) {
		joint.part(0).write(frame.Set, 1, []uint64{key}, 1)
		if rows := joint.rows(); rows > 16 || key > 16 && rows < 14 {
			t.Fatalf("%d rows after key %d", rows, key)
		}
	}
}

func TestScanningANarrowPartTakesNoMemoryForTheOthers(t *testing.T) {
	const rows, wide = 4000, 1024
	joint, keys := hold(t, jointOf(tableOf(wide), tableOf(1))), series(0, rows)
	narrow := joint.part(1)
	narrow.fill(keys)
	joint.save()
	slices.SortFunc(keys, byHash)
	for _, saved := range []bool{false, true} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		page := testkit.Must(TableOf(narrow.Share).ScanShard(saved, 0))
		runtime.ReadMemStats(&after)
		if !slices.Equal(page.Keys, keys) || !slices.Equal(page.Rows, narrow.lookup(keys...)) {
			t.Errorf("saved: %t; the page has other rows than the part", saved)
		}
		taken, asked := int(after.TotalAlloc-before.TotalAlloc), TableOf(narrow.Share).ShardBytes(saved)
		if most := 4 * rows * wide / 8; taken > most || asked > most {
			t.Errorf("saved: %t; the scan asks for %d bytes and takes %d, want at most %d", saved, asked, taken, most)
		}
	}
}

func TestCheckNamesWhatIsWrongWithAJointTable(t *testing.T) {
	for want, spoil := range map[string]func(*pb.Variable){
		"only a table":         func(v *pb.Variable) { v.Kind = pb.Variable_COUNTER },
		"of its own":           func(v *pb.Variable) { v.Init = &pb.Init{} },
		`part "b": it has no`:  func(v *pb.Variable) { v.Parts[1].Optimizer = nil },
		`part "a": only Adagr`: func(v *pb.Variable) { v.Memory = 10 },
		"belongs to the joint": func(v *pb.Variable) { v.Parts[0].MaxAge = 1 },
		"occurs twice":         func(v *pb.Variable) { v.Parts[1].Name = v.Name },
		"its parts have 3":     func(v *pb.Variable) { v.Size++ },
		"may have 64 parts":    func(v *pb.Variable) { v.Parts = slices.Repeat(v.Parts, 33) },
	} {
		v := jointOf(tableOf(1), tableOf(2))
		spoil(v)
		if err := Check(v, 4); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to say %q", err, want)
		}
	}
}
