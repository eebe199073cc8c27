package launch

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/internal/storage"
	"github.com/muster/muster/internal/transport/trust"
)

// medium is all that differs, for this package, between a job's folder on a disk and one on S3.
type medium struct {
	// holdsLogsAndLock is false for an object store, where a file can neither grow nor be locked.
	holdsLogsAndLock bool
	// stalls says that an operation may wait out an outage, so a supervisor must not wait for one.
	stalls bool
	// The status is written every statusEvery, and after a change as soon as statusGap has passed. It is stale after staleAfter.
	statusEvery, statusGap, staleAfter time.Duration
	// historyEvery is the time between writes of the dashboard's history.
	historyEvery time.Duration
	// pollEvery is the least time between a supervisor's looks for requests.
	pollEvery time.Duration
	// A command that waits for its request to be met reads the status after watchFirst, and then less often, up to watchMost.
	watchFirst, watchMost time.Duration
}

var (
	disk = medium{
		holdsLogsAndLock: true,
		statusEvery:      500 * time.Millisecond, statusGap: 20 * time.Millisecond, staleAfter: 5 * time.Second,
		historyEvery: 3 * time.Second,
		watchFirst:   10 * time.Millisecond, watchMost: 100 * time.Millisecond,
	}
	// Each request to an object store is paid for.
	objectStore = medium{
		stalls:      true,
		statusEvery: 2 * time.Second, statusGap: 2 * time.Second, staleAfter: 30 * time.Second,
		historyEvery: 15 * time.Second,
		pollEvery:    2 * time.Second,
		watchFirst:   100 * time.Millisecond, watchMost: 500 * time.Millisecond,
	}
)

func mediumOf(dir string) medium {
	if storage.Remote(dir) {
		return objectStore
	}
	return disk
}

// localPart returns where a job's logs and lock are: in its folder, or for a job on S3 in the user's cache.
func localPart(dir string) string {
	if mediumOf(dir).holdsLogsAndLock {
		return dir
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		// Another user could prepare a folder of a known name in TMPDIR, with links in it. The secret's folder is checked for that.
		// If there is none, nothing can be made under the null device, and the job fails as unwritable.
		cache = os.DevNull
		if _, secret, err := trust.FindUserSecret(); err == nil {
			cache = filepath.Dir(secret)
		}
	}
	u := storage.Split(dir)
	sum := sha256.Sum256([]byte(u.String()))
	return filepath.Join(cache, "muster", "s3", fmt.Sprintf("%.64s-%x", u.Bucket, sum[:6]))
}
