package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

const (
	// The folder's format has one version for weights in one file, and another for shards.
	oneFileVersion = 1
	shardsVersion  = 2
	// moduleVersion is for a PyTorch module, with its weights in either form.
	moduleVersion = 3

	// Folder is where a job keeps its model.
	Folder = "model"

	descriptionFile = "model.json"
	weightsFile     = "model.safetensors"
)

// Description is the content of model.json.
type Description struct {
	Version  int               `json:"version"`
	Network  model.Spec        `json:"network"`
	Encoding *feature.Encoding `json:"encoding"`
	// NegativesKept is the share of the negatives that the training data kept, or 0 for all. No score depends on it.
	NegativesKept float64 `json:"negatives_kept,omitempty"`
	// WeightsSHA256 ties the two files together, as neither an upload nor a copy replaces both at once. It may be absent.
	WeightsSHA256 string `json:"weights_sha256,omitempty"`
	// Shards lists the files of a model that has no single file of weights.
	Shards []Shard `json:"shards,omitempty"`
	// Values lists the files that keep the values of columns.
	Values []ValuesFile `json:"values,omitempty"`
	// Parameters is only in the description of versions, whose files know a parameter by its place here.
	Parameters []Parameter `json:"parameters,omitempty"`
	// Catalog is only in the versions of retrieval, whose last parameter then holds the items. It is the format version of those rows.
	Catalog int `json:"catalog,omitempty"`
}

// Parameter describes a table, whose Shape is that of a row, or a dense tensor.
type Parameter struct {
	Name  string `json:"name"`
	Shape []int  `json:"shape"`
	Table bool   `json:"table,omitempty"`
}

// Sharded reports whether the weights are in shards.
func (d Description) Sharded() bool {
	return d.Version == shardsVersion || d.Version == moduleVersion && len(d.Shards) > 0
}

// setVersion takes the version for the form of the weights, which a module overrules.
func (d *Description) setVersion(version int) {
	d.Version = version
	if d.Network.Module != nil {
		d.Version = moduleVersion
	}
}

func (d Description) encode(w io.Writer) error {
	out := json.NewEncoder(w)
	out.SetIndent("", " ")
	out.SetEscapeHTML(false)
	return out.Encode(d)
}

func parseDescription(content []byte) (Description, error) {
	// The version comes first, as another one may have other types.
	var head struct{ Version int }
	var d Description
	if err := json.Unmarshal(content, &head); err != nil {
		return d, err
	}
	if head.Version < oneFileVersion || head.Version > moduleVersion {
		return d, fmt.Errorf("it has format version %d, and this build reads versions %d to %d",
			head.Version, oneFileVersion, moduleVersion)
	}
	if err := json.Unmarshal(content, &d); err != nil {
		return d, err
	}
	if d.Encoding == nil {
		return d, errors.New("it has no encoding")
	}
	if d.Catalog != 0 && d.Catalog != catalog.TableVersion {
		return d, fmt.Errorf("its catalog has format version %d, and this build reads version %d", d.Catalog, catalog.TableVersion)
	}
	for _, values := range d.Values {
		if values.Field < 0 || values.Field >= len(d.Encoding.Fields) {
			return d, fmt.Errorf("the values of column %q have no field", values.Column)
		}
	}
	return d, d.Encoding.Validate()
}
