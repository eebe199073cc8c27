package serve

import (
	"errors"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/muster/muster/cmd/internal/serve/oip"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/train"
)

// Status is the answer to GET /status.
type Status struct {
	Name  string `json:"name"`
	Ready bool   `json:"ready"`
	// Version is 0 until there is a model.
	Version    int64     `json:"version"`
	Pinned     bool      `json:"pinned"`
	At         time.Time `json:"at,omitzero"`
	AgeSeconds float64   `json:"age_s"`
	Examples   int64     `json:"examples"`
	Loaded     int64     `json:"versions_loaded"`
	Refused    int64     `json:"versions_refused"`
	// Problem says why a later version is not in use, or why the folder cannot be read.
	Problem string `json:"problem,omitempty"`
}

func (s *Server) status() Status {
	state := s.State()
	status := Status{
		Name: s.config.Name, Ready: s.ready(), Version: state.Version, Pinned: s.config.Version != 0, At: state.At.UTC(),
		Examples: state.Examples, Loaded: state.Loaded, Refused: state.Refused, Problem: state.Problem,
	}
	if !state.At.IsZero() {
		status.AgeSeconds = max(0, time.Since(state.At).Seconds())
	}
	return status
}

// find returns the state of the model that a request names. An empty version stands for the one that is served.
func (s *Server) find(name, version string) (train.LiveState, error) {
	state := s.State()
	if name != s.config.Name {
		return state, fault.New(codes.NotFound, "there is no model %.80q; this server has %q", name, s.config.Name)
	}
	if state.Version == 0 {
		return state, train.ErrNoVersion
	}
	return state, checkVersion(version, state.Version)
}

func checkVersion(asked string, served int64) error {
	if asked != "" && asked != strconv.FormatInt(served, 10) {
		return fault.New(codes.NotFound, "version %.80q is not served; version %d is", asked, served)
	}
	return nil
}

func (s *Server) describeServer() *oip.ServerDescription {
	return &oip.ServerDescription{Name: "muster", Version: s.config.Release, Extensions: []string{"binary_tensor_data"}}
}

func (s *Server) describeModel(name, version string) (*oip.ModelDescription, error) {
	state, err := s.find(name, version)
	if err != nil {
		return nil, err
	}
	return &oip.ModelDescription{
		Name: name, Versions: []string{strconv.FormatInt(state.Version, 10)}, Platform: "muster",
		Inputs: describeTensors(state.Inputs), Outputs: describeTensors(state.Outputs),
	}, nil
}

func describeTensors(columns []train.Column) []*oip.TensorDescription {
	tensors := make([]*oip.TensorDescription, len(columns))
	for i, c := range columns {
		tensors[i] = &oip.TensorDescription{Name: c.Name, Datatype: datatypeOfKind[c.Kind], Shape: []int64{-1}}
		if c.Ends != nil {
			tensors[i].Shape = []int64{-1, -1}
		}
	}
	return tensors
}

// modelReady fails only for a model or a version that is not served. It may answer a stranger, so it does not say which are.
func (s *Server) modelReady(name, version string) (bool, error) {
	_, err := s.find(name, version)
	if err != nil && !errors.Is(err, train.ErrNoVersion) {
		return false, fault.New(codes.NotFound, "that model or version is not served")
	}
	return s.ready(), nil
}
