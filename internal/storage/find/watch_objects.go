package find

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/muster/muster/internal/storage"
)

const (
	// listEvery is the shortest time between two listings of a prefix, as each request is billed.
	listEvery = 500 * time.Millisecond
	// pageKeys is the most keys in one reply.
	pageKeys = 1000
)

// prefix watches objects by listing them. Between two listings of a large prefix it asks for the keys after the last one,
// which is where new objects are if their names begin with a time or a count.
type prefix struct {
	*root
	// start is how the listed keys begin, and last is the greatest of them that is data.
	start, last string
	// pages is how many replies the last whole listing had.
	pages int
	// others has the paths that are no data.
	others                map[string]bool
	next, nextWhole, asOf time.Time
	failure               error
}

func newPrefix(r *root) (*prefix, error) {
	u := storage.Split(r.given)
	r.bucket = &u
	p := &prefix{root: r, start: u.Prefix()}
	r.base = strings.TrimSuffix("/"+p.start, "/")
	if wildcard := strings.IndexAny(u.Key, `*?[\`); wildcard >= 0 {
		if _, err := path.Match(u.Key, ""); err != nil {
			return nil, err
		}
		r.base = parent("/" + u.Key[:wildcard])
		r.pattern, p.start = r.namesBelow("/"+strings.TrimRight(u.Key, "/")), u.Key[:wildcard]
		if r.marker != "" {
			p.start = strings.TrimPrefix(r.base+"/", "/")
		}
	}
	r.listed = "/" + p.start
	return p, nil
}

func (*prefix) close() {}

func (p *prefix) look(ctx context.Context) (time.Time, error) {
	began := time.Now()
	if began.Before(p.next) {
		return p.asOf, p.failure
	}
	p.next = began.Add(listEvery)
	// The first request gets little time, so that an outage shows soon.
	brief, cancel := storage.Briefly(ctx)
	defer cancel()
	limited := brief
	if p.pages > 1 {
		// A directory bucket refuses this, which is no failure.
		if keys, err := p.list(brief, p.last); err != nil && keys == 0 && mayPass(brief, err) {
			p.failure = err
			return p.asOf, err
		}
		if began.Before(p.nextWhole) && p.failure == nil {
			return p.asOf, nil
		}
		limited = ctx
	}
	var keys int
	keys, p.failure = p.list(limited, "")
	p.pages = keys/pageKeys + 1
	if p.failure == nil {
		p.asOf, p.nextWhole = began, time.Now().Add(time.Duration(p.pages-1)*listEvery)
	}
	return p.asOf, p.failure
}

// list notes the objects after a key, and counts them. If that is all of them, it also removes those that have gone.
func (p *prefix) list(ctx context.Context, after string) (keys int, err error) {
	u := *p.bucket
	u.Key = p.start
	present, others := map[string]bool{}, map[string]bool{}
	for object, err := range storage.Objects(ctx, u, after) {
		if err != nil {
			return keys, err
		}
		file := "/" + object.Key
		keys++
		if path.Base(file) == p.marker {
			p.mark(parent(file), object.Modified.UnixNano())
			continue
		}
		data := p.files[file] != nil
		if !data && !p.others[file] {
			p.noteMarks(p.namesBelow(file))
			p.entered = nil
			if data, err = p.isData(ctx, file); err != nil {
				return keys, err
			}
		}
		if !data {
			others[file] = true
			continue
		}
		present[file], p.last = true, max(p.last, object.Key)
		version := Version{Size: object.Size, Modified: object.Modified.UnixNano(), Revision: object.Revision}
		if err := p.put(file, Sighting{Version: version, Changed: object.Modified, Placed: true}); err != nil {
			return keys, err
		}
	}
	if after == "" {
		p.others = others
		p.dropMissing(present)
	}
	return keys, nil
}

func (p *prefix) dropMissing(present map[string]bool) {
	folders := map[string]bool{p.base: true}
	for file := range p.files {
		if !present[file] {
			p.remove(file)
			continue
		}
		for folder := parent(file); !folders[folder] && folder != ""; folder = parent(folder) {
			folders[folder] = true
		}
	}
	for folder := range p.markers {
		if !folders[folder] {
			delete(p.markers, folder)
		}
	}
}
