package train

import (
	"testing"

	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/nn"
)

func init() {
	RegisterModel("own-network", func(nn.Shape) (nn.Network, error) { panic("it is never built") })
}

func TestOnlyBuiltInModelsInNewFoldersDefaultToRowwiseAdagrad(t *testing.T) {
	for _, c := range []struct {
		model     string
		newFolder bool
		want      string
	}{{"fm", true, rowwiseAdagrad}, {"fm", false, adagrad}, {"own-network", true, adagrad}} {
		definition, err := model.Lookup(c.model)
		if err != nil {
			t.Fatal(err)
		}
		f := &fitting{data: &prepared{}, definition: definition, parameters: []*nn.Parameter{nn.NewTable("vectors", 4, 0.1)}}
		f.data.Rowwise = c.newFolder
		if got := f.defaultOptimizer(fitState{}); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
