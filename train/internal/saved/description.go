package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster/train/internal/feature"
	"github.com/muster/muster/train/internal/model"
)

const (
	// Version is that of the folder's format.
	Version = 1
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
	// WeightsSHA256 ties the two files together, as neither an upload nor a copy replaces both at once. It may be absent.
	WeightsSHA256 string `json:"weights_sha256,omitempty"`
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
	if head.Version != Version {
		return d, fmt.Errorf("it has format version %d, and this build reads version %d", head.Version, Version)
	}
	if err := json.Unmarshal(content, &d); err != nil {
		return d, err
	}
	if d.Encoding == nil {
		return d, errors.New("it has no encoding")
	}
	return d, d.Encoding.Validate()
}

func keysName(table string) string { return table + "/keys" }
func rowsName(table string) string { return table + "/rows" }
