package bench

import (
	"encoding/json"
	"os"
)

// write stores a batch as JSON, so that a peer can be scored on the same rows. Each list holds one example after another.
func (b clickBatch) write(path string) error {
	encoded, err := json.Marshal(map[string]any{"version": 1, "ids": b.ids, "numbers": b.numeric, "clicks": b.clicks})
	if err != nil {
		return err
	}
	return os.WriteFile(path, encoded, 0o666)
}
