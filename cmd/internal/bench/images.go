package bench

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

const (
	pixelsPerImage = 28 * 28
	classes        = 10
	// The lengths of the IDX headers, and a bound on what follows them.
	imageHeader, labelHeader, maxIDXBytes = 16, 8, 1 << 30
)

// images has pixels from 0 to 1, and class numbers.
type images struct{ pixels, labels []float32 }

// readImages reads the split "train" or "t10k".
func readImages(folder, split string) (images, error) {
	pixels, err := readIDX(filepath.Join(folder, split+"-images-idx3-ubyte.gz"), imageHeader, 255)
	if err != nil {
		return images{}, fmt.Errorf("--data: %w; Debian's package dataset-fashion-mnist has the files", err)
	}
	labels, err := readIDX(filepath.Join(folder, split+"-labels-idx1-ubyte.gz"), labelHeader, 1)
	if err != nil {
		return images{}, fmt.Errorf("--data: %w", err)
	}
	if len(labels) < mlpBatch || len(pixels) != len(labels)*pixelsPerImage || slices.Max(labels) >= classes {
		return images{}, fmt.Errorf("--data: the split %s of %s must have at least %d images of 28 by 28, each with a label below %d",
			split, folder, mlpBatch, classes)
	}
	return images{pixels, labels}, nil
}

func readIDX(path string, header int, divisor float32) ([]float32, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var bytes []byte
	unpacked, err := gzip.NewReader(file)
	if err == nil {
		bytes, err = io.ReadAll(io.LimitReader(unpacked, maxIDXBytes))
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	bytes = bytes[min(header, len(bytes)):]
	values := make([]float32, len(bytes))
	for i, b := range bytes {
		values[i] = float32(b) / divisor
	}
	return values, nil
}
