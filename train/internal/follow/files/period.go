package files

import (
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/storage"
)

// period is the time that a dated folder stands for, in nanoseconds. It is zero for any other folder.
type period struct{ start, end int64 }

var (
	folderKey = regexp.MustCompile(`/[^/=]+=`)
	hourKey   = regexp.MustCompile(`(?i)^/(h|hh|hr|\w*hour)=$`)
	partKey   = regexp.MustCompile(`(?i)^/(m|mm|d|dd|\w*month|\w*day)=$`)
	// A date is in one name, as in 2024-01-31 or 20240131, or in one for each part. An hour may follow it.
	folderDate = regexp.MustCompile(`^/=?((?:19|20)\d\d)(?:[-_]?(\d\d)[-_]?(\d\d)|/(\d\d?)(?:/(\d\d?))?|-(\d\d))` +
		`(?:[-_T ]?(\d\d)(?:(?:[-:]|%3A)?\d\d[^/]*)?|/(\d\d?))?/`)
)

// periodOf reads the lowest date in the names of a file's folders, as UTC.
func periodOf(location string) period {
	if storage.Remote(location) {
		location = "/" + storage.Split(location).Key
	}
	// Any key may have a date. A number under another key than those of a date's parts, as in shard=3, is none of them.
	folders := folderKey.ReplaceAllStringFunc(path.Dir(location)+"/", func(key string) string {
		if hourKey.MatchString(key) || partKey.MatchString(key) {
			return "/"
		}
		return "/="
	})
	for at := len(folders); at > 0; {
		at = strings.LastIndexByte(folders[:at], '/')
		if match := folderDate.FindStringSubmatch(folders[at:]); match != nil {
			if p, valid := newPeriod(match[1], match[2]+match[4]+match[6], match[3]+match[5], match[7]+match[8]); valid {
				return p
			}
		}
	}
	return period{}
}

func newPeriod(year, month, day, hour string) (p period, valid bool) {
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // A part that is left out is 0.
		return n
	}
	start := time.Date(number(year), time.Month(number(month)), max(number(day), 1), 0, 0, 0, 0, time.UTC)
	end := start.AddDate(0, 0, 1)
	valid = int(start.Month()) == number(month) && start.Unix() > 0
	switch {
	case day == "":
		end = start.AddDate(0, 1, 0)
	case hour != "" && number(hour) < 24:
		start = start.Add(time.Duration(number(hour)) * time.Hour)
		end = start.Add(time.Hour)
	}
	return period{start.UnixNano(), end.UnixNano()}, valid
}
