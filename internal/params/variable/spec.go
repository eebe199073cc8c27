package variable

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/pb"
)

const (
	// MaxPartitions is what an op's partition number can hold.
	MaxPartitions = 1 << 16
	// MaxShareBytes bounds one partition's share of a pull or push, which travels in one message.
	MaxShareBytes = 128 << 20

	maxWidth = 1 << 16
	maxName  = 256
)

// Setting changes a variable's description as it is declared.
type Setting struct{ apply func(*pb.Variable) }

// NewSetting wraps a change.
func NewSetting(apply func(*pb.Variable)) Setting { return Setting{apply} }

// Apply makes the change. The zero Setting makes none.
func (s Setting) Apply(v *pb.Variable) {
	if s.apply != nil {
		s.apply(v)
	}
}

// CheckName refuses a name that could not be stored or shown.
func CheckName(name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) {
		return fmt.Errorf("a name must be 1 to %d bytes of UTF-8, and %.40q is not", maxName, name)
	}
	return nil
}

// Check says what is wrong with a description, if anything.
func Check(v *pb.Variable, partitions int) error {
	if err := CheckName(v.Name); err != nil {
		return err
	}
	switch most := uint64(partitions) * MaxShareBytes / 4; {
	case int(v.First) >= partitions:
		return fmt.Errorf("it starts at partition %d, and there are %d", v.First, partitions)
	case v.Kind != pb.Variable_TABLE && len(v.Parts) > 0:
		return errors.New("only a table can have parts")
	case v.Kind == pb.Variable_COUNTER:
		return nil
	case v.Kind != pb.Variable_DENSE && v.Kind != pb.Variable_TABLE:
		return errors.New("its kind is unknown")
	case v.Kind == pb.Variable_DENSE && (v.Size < 1 || v.Size > most):
		return fmt.Errorf("its length must be from 1 to %d, not %d", most, int64(v.Size))
	case v.Kind == pb.Variable_DENSE && limitsRows(v):
		return errors.New("admission and eviction apply to tables only")
	case v.Kind == pb.Variable_DENSE && isRowwise(v.Optimizer):
		return errors.New("row-wise Adagrad applies to tables only, as a dense variable has no rows")
	case v.Kind == pb.Variable_TABLE && (v.Size < 1 || v.Size > maxWidth):
		return fmt.Errorf("its width must be from 1 to %d, not %d", maxWidth, int64(v.Size))
	case !finite(v.Init.GetScale()):
		return errors.New("its starting value is not finite")
	case v.Memory > 0 && len(v.Parts) == 0 && !sumsSquares(v.Optimizer):
		return errors.New("only Adagrad and FTRL have sums to forget")
	case v.Memory == 1:
		return errors.New("its optimizer must remember at least 2 updates")
	}
	err := checkOptimizer(v.Optimizer)
	if len(v.Parts) > 0 {
		err = checkParts(v, partitions)
	}
	if err != nil {
		return err
	}
	_, record := layoutOf(v)
	least := uint64(partitions * minBudgetRows * rowBytes(record))
	if v.MaxBytes > 0 && (v.MaxBytes < least || v.MaxBytes > math.MaxInt64) {
		return fmt.Errorf("its memory budget must be at least %d bytes, not %d", least, int64(v.MaxBytes))
	}
	return nil
}

// limitsRows reports whether a description has a setting of admission or eviction.
func limitsRows(v *pb.Variable) bool {
	return v.MinCount > 0 || v.MaxAge > 0 || v.MaxBytes > 0 || v.ExpireAfter > 0
}

func checkOptimizer(o *pb.Optimizer) error {
	within := func(limit float32, values ...float32) bool {
		return !slices.ContainsFunc(values, func(x float32) bool { return !(x >= 0 && x < limit) })
	}
	switch {
	case o.GetKind() < pb.Optimizer_SGD || o.Kind > pb.Optimizer_ROWWISE_ADAGRAD:
		return errors.New("it has no optimizer")
	case !finite(o.Rate) || o.Rate <= 0:
		return fmt.Errorf("its learning rate must be above 0, not %v", o.Rate)
	case !within(math.MaxFloat32, o.Beta1, o.Epsilon, o.Start, o.L1, o.L2):
		return errors.New("its optimizer has a setting that is negative or not finite")
	case o.Kind != pb.Optimizer_FTRL && !within(1, o.Beta1, o.Beta2):
		return errors.New("its optimizer's momentum or decay must be below 1")
	case o.Kind == pb.Optimizer_FTRL && o.Beta1 == 0, o.Kind == pb.Optimizer_ADAM && o.Epsilon == 0,
		isAdagrad(o) && o.Epsilon+o.Start == 0:
		return errors.New("its optimizer would divide by zero: give it an epsilon or beta above 0")
	}
	return nil
}

func finite(x float32) bool { return x-x == 0 }

// Difference names how a wanted description differs from a stored one, or returns "".
func Difference(stored, wanted *pb.Variable) string {
	var differences []string
	a, b := describe(stored), describe(wanted)
	for i := range a {
		if a[i] != b[i] {
			differences = append(differences, fmt.Sprintf("it has %s, not %s", a[i], b[i]))
		}
	}
	for i := range min(len(stored.Parts), len(wanted.Parts)) {
		if difference := Difference(stored.Parts[i], wanted.Parts[i]); difference != "" {
			differences = append(differences, fmt.Sprintf("in part %q %s", stored.Parts[i].Name, difference))
		}
	}
	return strings.Join(differences, "; ")
}

func describe(v *pb.Variable) []string {
	o := cmp.Or(v.Optimizer, &pb.Optimizer{})
	var parts []string
	for _, part := range v.Parts {
		parts = append(parts, part.Name)
	}
	return []string{
		"kind " + strings.ToLower(v.Kind.String()),
		fmt.Sprint("size ", v.Size),
		"optimizer " + strings.ToLower(o.Kind.String()),
		fmt.Sprint("learning rate ", o.Rate),
		fmt.Sprint("optimizer settings ", []float32{o.Beta1, o.Beta2, o.Epsilon, o.Start, o.L1, o.L2}),
		fmt.Sprint("starting values ", strings.ToLower(v.Init.GetKind().String()), " ", v.Init.GetScale()),
		fmt.Sprint("admission count ", v.MinCount),
		fmt.Sprint("maximum age ", v.MaxAge),
		fmt.Sprint("memory budget ", v.MaxBytes),
		fmt.Sprint("expiry after ", v.ExpireAfter, " s"),
		fmt.Sprint("a memory of ", v.Memory, " updates"),
		fmt.Sprintf("the parts %q", parts),
	}
}

// Place picks the first partition of a new dense variable or counter: the
// emptiest one on the emptiest server. Tables spread themselves.
func Place(placed []*pb.Variable, owners []uint32) uint32 {
	byPartition, byServer := make([]int, len(owners)), map[uint32]int{}
	for _, v := range placed {
		if v.Kind == pb.Variable_TABLE {
			continue
		}
		h := HandleOf(v)
		for i := range owners {
			p := (int(v.First) + i) % len(owners)
			lo, hi := h.Block(p, len(owners))
			if lo == hi {
				break
			}
			byPartition[p] += hi - lo
			byServer[owners[p]] += hi - lo
		}
	}
	best := 0
	for p := range owners {
		mine, theirs := byServer[owners[p]], byServer[owners[best]]
		if mine < theirs || mine == theirs && byPartition[p] < byPartition[best] {
			best = p
		}
	}
	return uint32(best)
}
