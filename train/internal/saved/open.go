package saved

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/train/internal/catalog"
	"github.com/muster/muster/train/internal/model"
	"github.com/muster/muster/train/nn"
)

var errMixed = errors.New("it is not the file that " + descriptionFile +
	" describes: the model is being replaced, or its writer was interrupted; try again, or run its job again")

// Model is a saved model that has been opened.
type Model struct {
	Description
	// Weights follow the order of the network's parameters. They are read-only, and end with Close.
	// [OpenInPlace] leaves them out.
	Weights []Weights
	// Published is nil unless the model is a version of a job that follows a stream. Such a model always has its Weights.
	Published *Version
	// Items is nil unless the model is a version of retrieval. It outlasts Close.
	Items *catalog.Values
	// PassedOver says why a later version was not opened in its place, if there is one.
	PassedOver error

	dir        string
	parameters []*nn.Parameter
	// path names the file of weights. It and file are unset if the model is in shards.
	path string
	file *checkedFile
	// private is set if file is a copy that no other process can change.
	private bool
	// ranges says where the weights lie in the file, or in a copy that joins the shards.
	ranges []ranges
	mapped []byte
}

// Open opens the model in dir, or in its subfolder "model", and checks the weights against the description.
// If dir has neither, it opens the latest good version that a job has published there.
// It copies the weights, so nothing that happens to the files later affects them.
func Open(ctx context.Context, dir string) (*Model, error) {
	m, err := OpenInPlace(ctx, dir)
	if err != nil {
		return nil, err
	}
	if m.Published != nil {
		return m, nil
	}
	m.readValues(ctx)
	if m.Sharded() {
		err = m.loadShards(ctx)
	} else {
		err = m.load()
	}
	if err != nil {
		return nil, unlessEnded(ctx, storage.BlameMachine(errors.Join(err, m.Close())))
	}
	return m, nil
}

// OpenInPlace is Open without the copy, for those who go through the weights once with [Model.Read] or [Model.ReadShard].
// It opens no shard.
func OpenInPlace(ctx context.Context, dir string) (*Model, error) {
	if err := storage.Check(dir); err != nil {
		return nil, fmt.Errorf("the model's folder: %w", err)
	}
	m, err := open(ctx, dir)
	return m, unlessEnded(ctx, storage.BlameMachine(err))
}

func open(ctx context.Context, given string) (*Model, error) {
	// The first requests get little time, so that a wrong endpoint is reported soon.
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	dir := given
	description, err := storage.OpenFile(brief, storage.Join(dir, descriptionFile))
	if errors.Is(err, fs.ErrNotExist) {
		dir = storage.Join(dir, Folder)
		description, err = storage.OpenFile(brief, storage.Join(dir, descriptionFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return openLatest(ctx, given)
	} else if err != nil {
		return nil, err
	}
	defer description.Close()
	content, err := io.ReadAll(description)
	if err != nil {
		return nil, err
	}
	m, err := assemble(ctx, dir, content)
	if err != nil || m.Sharded() || m.WeightsSHA256 != "" {
		return m, err
	}
	// The description has no checksum, so only this check shows that the weights belong to it.
	if replaced, err := storage.Replaced(ctx, description, storage.Join(dir, descriptionFile)); replaced || err != nil {
		return nil, errors.Join(fmt.Errorf("%s was replaced while it was being opened: try again", dir), err, m.Close())
	}
	return m, nil
}

// assemble makes a model of a description and the weights beside it.
func assemble(ctx context.Context, dir string, description []byte) (*Model, error) {
	m := &Model{dir: dir}
	if err := m.describe(description); err != nil {
		return nil, fmt.Errorf("%s: %w", storage.Join(dir, descriptionFile), err)
	}
	if m.Sharded() {
		return m, nil
	}
	m.path = storage.Join(dir, weightsFile)
	file, copied, err := storage.Fetch(ctx, m.path)
	if err != nil {
		return nil, err
	}
	m.private = copied
	if err := m.checkWeights(file); err != nil {
		return nil, errors.Join(m.inFile(err), file.Close())
	}
	return m, nil
}

func (m *Model) describe(description []byte) (err error) {
	if m.Description, err = parseDescription(description); err != nil {
		return err
	}
	network, err := model.New(m.Network, m.Encoding)
	if err != nil {
		return err
	}
	m.parameters = network.Parameters
	if m.Sharded() {
		m.ranges, err = joinedRanges(m.Shards, m.parameters)
	}
	return err
}

func (m *Model) checkWeights(file *os.File) (err error) {
	sum := sha256.New()
	if m.file, err = checkFile(file, sum); err != nil {
		return err
	}
	if m.ranges, err = locate(m.file, m.parameters); err != nil {
		return err
	}
	if m.WeightsSHA256 != "" && m.WeightsSHA256 != hex.EncodeToString(sum.Sum(nil)) {
		return errMixed
	}
	return nil
}

// hashFile returns the SHA-256 of a file, as a description has it.
func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return hashOf(file)
}

func hashOf(file *os.File) (string, error) {
	sum := sha256.New()
	_, err := io.CopyBuffer(sum, io.NewSectionReader(file, 0, math.MaxInt64), make([]byte, 1<<20))
	return hex.EncodeToString(sum.Sum(nil)), err
}

// Close frees the weights.
func (m *Model) Close() (err error) {
	if m.file != nil {
		err = m.file.file.Close()
	}
	if m.mapped != nil {
		err = errors.Join(err, unix.Munmap(m.mapped))
	}
	return err
}
