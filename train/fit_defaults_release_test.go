package train

import (
	"testing"

	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/feature"
)

// A sweep that v0.1 began may have trials left, whose models v0.1 would accept, since they have its encoding.
func TestANewFitKeepsToTheNetworkOfItsEncodingsVersion(t *testing.T) {
	for _, version := range []int{1, feature.Version} {
		d := &prepared{}
		d.Train.Found = &dataset.Description{Rows: 1000}
		d.Encoding = &feature.Encoding{Version: version, Task: feature.Binary, Fields: []feature.Field{
			{Name: "a", Kind: feature.Categorical}, {Name: "b", Kind: feature.Categorical}, {Name: "c", Kind: feature.List},
		}}
		spec, err := d.specFor(Model{Type: "fm"}, fitState{})
		if want := version > 1; err != nil || spec.WeightedPairs != want || spec.OrderedLists != want {
			t.Errorf("version %d gives %+v and %v", version, spec, err)
		}
	}
}
