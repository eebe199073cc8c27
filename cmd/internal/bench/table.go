package bench

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/muster/muster/closure"
	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/ps"
)

const (
	tableWidth   = 16
	fields       = 26
	tableBatch   = 1024
	batchIDs     = tableBatch * fields
	zipfExponent = 1.1
	// Each of the peer's two workers cycles through a pool of batches.
	pools = 2
)

func adagrad() ps.Optimizer { return ps.AdagradWith(0.01, 0.1, 0) }

// registerTable returns a function that declares a table and stores every row, since the peer's table is full from the start.
func registerTable(width int) func(context.Context, *coordinator.Coordinator) (ps.Table, error) {
	rowsAtOnce := tableRows / 50
	fill := closure.Register("bench.fill", func(ctx context.Context, table ps.Table) (none, error) {
		var keys ps.Keys
		ids, noGradient := make([]uint64, rowsAtOnce), make([]float32, rowsAtOnce*width)
		for first := 0; first < tableRows; first += rowsAtOnce {
			for i := range ids {
				ids[i] = uint64(first + i)
			}
			keys.Reset(ids)
			if err := ps.Do(ctx, table.PushOp(&keys, noGradient)); err != nil {
				return none{}, err
			}
		}
		return none{}, nil
	})
	return func(ctx context.Context, c *coordinator.Coordinator) (ps.Table, error) {
		table, err := c.Table(ctx, "embeddings", width, adagrad(), ps.Normal(0.01))
		if err != nil {
			return table, err
		}
		if err := runOnce(ctx, c, fill, table); err != nil {
			return table, err
		}
		stored, err := table.Rows(ctx)
		if err == nil && int(stored) != tableRows {
			err = fmt.Errorf("the table stores %d rows, not %d", stored, tableRows)
		}
		return table, err
	}
}

func runOnce[A any](ctx context.Context, c *coordinator.Coordinator, f *closure.Func[A, none], args A) error {
	if _, err := coordinator.Schedule(ctx, c, f, args); err != nil {
		return err
	}
	return c.Join(ctx)
}

// pooled returns the index of a step's batch among the batches of all pools.
func (t turn) pooled(step int) int {
	return t.Stream%pools*poolBatches + (t.First+step)%poolBatches
}

// zipf holds the running sums of the ranks' weights, which are (rank+1)^-zipfExponent.
type zipf []float64

func newZipf() zipf {
	z, sum := make(zipf, tableRows), 0.0
	for rank := range z {
		sum += math.Exp(-zipfExponent * math.Log(float64(rank+1)))
		z[rank] = sum
	}
	return z
}

// ranks draws a batch.
func (z zipf) ranks(random *rand.Rand) []uint64 {
	ranks := make([]uint64, batchIDs)
	for i := range ranks {
		rank, _ := slices.BinarySearch(z, random.Float64()*z[len(z)-1])
		ranks[i] = uint64(rank)
	}
	return ranks
}

func rowOf(key uint64) uint64 { return key * 2_654_435_761 % uint64(tableRows) }

// lookup is a batch's distinct ids, with a row and a gradient for each.
type lookup struct {
	keys       ps.Keys
	rows, grad []float32
}

func (l *lookup) reset(ids []uint64, width int) {
	if l.rows == nil {
		l.rows, l.grad = make([]float32, batchIDs*width), make([]float32, batchIDs*width)
	}
	l.keys.Reset(ids)
	l.rows, l.grad = l.rows[:l.keys.Len()*width], l.grad[:l.keys.Len()*width]
}

// index returns the keys' index in the type that the kernels take.
func (l *lookup) index() []uint32 {
	index := l.keys.Index()
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(index))), len(index))
}
