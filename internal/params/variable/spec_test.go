package variable

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/pb"
)

func TestCheckNamesWhatIsWrong(t *testing.T) {
	nan := float32(math.NaN())
	for _, c := range []struct {
		want  string
		spoil func(*pb.Variable)
	}{
		{"name", func(v *pb.Variable) { v.Name = "" }},
		{"UTF-8", func(v *pb.Variable) { v.Name = "\xff" }},
		{"kind", func(v *pb.Variable) { v.Kind = 0 }},
		{"partition", func(v *pb.Variable) { v.First = 4 }},
		{"width", func(v *pb.Variable) { v.Size = 0 }},
		{"not -1", func(v *pb.Variable) { v.Kind, v.Size = pb.Variable_DENSE, math.MaxUint64 }},
		{"tables only", func(v *pb.Variable) { v.Kind, v.MaxAge = pb.Variable_DENSE, 1 }},
		{"starting value", func(v *pb.Variable) { v.Init = &pb.Init{Scale: nan} }},
		{"no optimizer", func(v *pb.Variable) { v.Optimizer = nil }},
		{"no optimizer", func(v *pb.Variable) { v.Optimizer.Kind = 99 }},
		{"learning rate", func(v *pb.Variable) { v.Optimizer.Rate = nan }},
		{"learning rate", func(v *pb.Variable) { v.Optimizer.Rate = 0 }},
		{"negative", func(v *pb.Variable) { v.Optimizer.L1 = -1 }},
		{"below 1", func(v *pb.Variable) { v.Optimizer.Beta2 = 1 }},
		{"divide by zero", func(v *pb.Variable) { v.Optimizer.Kind = pb.Optimizer_ADAGRAD }},
		{"divide by zero", func(v *pb.Variable) { v.Optimizer.Kind = pb.Optimizer_ADAM }},
		{"divide by zero", func(v *pb.Variable) { v.Optimizer.Kind = pb.Optimizer_FTRL }},
		{"memory budget", func(v *pb.Variable) { v.MaxBytes = 100 }},
	} {
		v := tableOf(4)
		NewSetting(c.spoil).Apply(v)
		if err := Check(v, 4); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want it to say %q", err, c.want)
		}
	}
}

func TestDifferenceNamesEachChange(t *testing.T) {
	stored, wanted := tableOf(4), tableOf(8)
	stored.First, wanted.Optimizer.Rate = 3, 0.5
	if got := Difference(stored, wanted); got != "it has size 4, not size 8; it has learning rate 1, not learning rate 0.5" {
		t.Errorf("got %q", got)
	}
	if got := Difference(stored, tableOf(4)); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestAHandleSurvivesItsEncoding(t *testing.T) {
	want := HandleOf(&pb.Variable{Id: 1 << 63, Name: "é", Kind: pb.Variable_TABLE, Size: 9, First: 3, MinCount: 2}).Saved()
	var got Handle
	if err := got.Unmarshal(want.Marshal()); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if got.Unmarshal(want.Marshal()[:handleBytes-1]) == nil {
		t.Error("a short handle was accepted")
	}
}

func TestBlocksMakeTheSameVariableHoweverItIsCut(t *testing.T) {
	for _, size := range []uint64{1, minBlock, 2*minBlock + 1, 100003} {
		v := denseOf(size)
		v.Init = &pb.Init{Kind: pb.Init_UNIFORM, Scale: 1}
		want, got := hold(t, v).pull(), make([]float32, size)
		v.First = 5
		rule, covered := NewRule(v, &pb.Job{Seed: onePartition.Seed, Partitions: 7}), 0
		for partition := range 7 {
			if lo, hi := HandleOf(v).Block(partition, 7); lo < hi {
				covered += copy(got[lo:hi], rule.NewShare(partition).(*dense).record)
			} else if rule.NewShare(partition) != nil {
				t.Errorf("partition %d has a share and no block", partition)
			}
		}
		if covered != int(size) || !slices.Equal(got, want) {
			t.Errorf("size %d: the blocks have %d weights, or other values", size, covered)
		}
	}
}

func TestOneHugeAndManySmallVariablesSpreadEvenly(t *testing.T) {
	const partitions = 64
	for _, huge := range []uint64{100_000, 50_000_000} {
		for servers := 1; servers <= 12; servers++ {
			for _, hugeAt := range []int{0, 199} {
				random, owners := rand.New(rand.NewPCG(1, 2)), make([]uint32, partitions)
				for p := range owners {
					owners[p] = uint32(p % servers)
				}
				var placed []*pb.Variable
				loads, total := make([]int, servers), 0
				for i := range 200 {
					v := denseOf(1 + random.Uint64N(3000))
					if i == hugeAt {
						v.Size = huge
					}
					v.First = Place(placed, owners)
					placed = append(placed, v)
					for p, owner := range owners {
						lo, hi := HandleOf(v).Block(p, partitions)
						loads[owner], total = loads[owner]+hi-lo, total+hi-lo
					}
				}
				if float64(slices.Max(loads)) > 1.2*float64(total)/float64(servers) {
					t.Errorf("%d floats as variable %d: loads %v", huge, hugeAt, loads)
				}
			}
		}
	}
}
