package ps_test

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/internal/testing/jobtest"
	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/ps"
)

func linearAndVectors() []ps.Part {
	return []ps.Part{
		{Name: "linear", Width: 1, Optimizer: ps.Momentum(1, 0.5), Start: ps.Constant(0)},
		{Name: "vectors", Width: 2, Optimizer: ps.RowwiseAdagradWith(4, 11, 2), Start: ps.Constant(1)},
	}
}

func TestAJointTableOutlastsARestart(t *testing.T) {
	config, ids := jobtest.Config(t, 1, 2), []uint64{7, 8}
	config.Cluster.Replicas = 2
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		joint, parts, err := c.JointTable(ctx, "keys", linearAndVectors())
		jobtest.Check(err)
		jobtest.Check(jobtest.Do(ctx, c, func(ctx context.Context) error {
			// The mean of the squares is 25, which makes the row's sum 36.
			jobtest.Check(joint.Push(ctx, ids[:1], []float32{3, 1, 7}))
			jobtest.Check(parts[0].Set(ctx, ids[1:], []float32{9}))
			return parts[1].SetState(ctx, ps.Records{IDs: ids[1:], Slots: [][]float32{{50}}, Steps: []uint32{4}})
		}))
		jobtest.Check(c.Checkpoint(ctx))
	})
	want := ps.Records{IDs: ids, Slots: [][]float32{{36, 50}}, Steps: []uint32{1, 4}}
	config.Cluster.Servers = 3
	jobtest.Run(t, config, func(ctx context.Context, c *coordinator.Coordinator) {
		joint, parts, err := c.JointTable(ctx, "keys", linearAndVectors())
		jobtest.Check(err)
		expect(t, "the joint table", testkit.Must(joint.Pull(ctx, []uint64{7, 8, 9})), -3, 0.5, -2.5, 9, 1, 1, 0, 1, 1)
		expect(t, "its second part", testkit.Must(parts[1].Lookup(ctx, []uint64{7, 9})), 0.5, -2.5, 0, 0)
		if got := testkit.Must(parts[1].LookupState(ctx, ids)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})

	from, stored := newest(t, config.Out), map[uint64][]float32{}
	for partition := range from.Partitions() {
		testkit.NoError(t, from.ScanTable(t.Context(), "vectors", partition, func(r ps.Records) error {
			for i, id := range r.IDs {
				stored[id] = []float32{r.Weights[2*i], r.Weights[2*i+1], r.Slots[0][i]}
			}
			return nil
		}))
	}
	expect(t, "the checkpoint", append(stored[7], stored[8]...), 0.5, -2.5, 36, 1, 1, 50)
	if size, optimizer := from.Describe("vectors"); size != 2 || optimizer != "rowwise_adagrad" {
		t.Errorf("got %d and %s", size, optimizer)
	}
}

func TestMisuseOfJointTablesAndRowwiseAdagradIsNamed(t *testing.T) {
	onCluster(t, func(ctx context.Context, c *coordinator.Coordinator) {
		_, parts, err := c.JointTable(ctx, "keys", linearAndVectors())
		jobtest.Check(err)
		testkit.Must(c.Table(ctx, "apart", 1, ps.SGD(1)))
		joining := func(name string, change func(*ps.Part)) error {
			parts := linearAndVectors()
			change(&parts[0])
			_, _, err := c.JointTable(ctx, name, parts)
			return err
		}
		_, again := c.Table(ctx, "linear", 1, ps.SGD(1))
		_, dense := c.Dense(ctx, "dense", 4, ps.RowwiseAdagrad(1))
		for want, err := range map[string]error{
			`"linear" exists already, as a part of "keys"`:  again,
			`"vectors" exists already, as a part of "keys"`: joining("other", func(p *ps.Part) { p.Name = "new" }),
			`in part "linear" it has optimizer momentum`:    joining("keys", func(p *ps.Part) { p.Optimizer = ps.SGD(1) }),
			"belongs to the joint table":                    joining("keys", func(p *ps.Part) { p.Start = ps.AdmitAfter(2) }),
			"a dense variable has no rows":                  dense,
			"push to that": jobtest.Do(ctx, c, func(ctx context.Context) error {
				return parts[0].Push(ctx, []uint64{1}, []float32{1})
			}),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want it to say %q", err, want)
			}
		}
	})
}
