package storage

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A location is a path of the file system, or s3://BUCKET/KEY?PARAMETERS. The key is as typed, not percent-encoded.
const scheme = "s3://"

var (
	// None of the parameters holds a secret.
	parameters = []string{"anonymous", "endpoint", "kmskeyid", "profile", "region", "ssetype", "use_path_style"}
	// Any other question mark is part of the key, or a wildcard.
	queryStart = regexp.MustCompile(`\?[A-Za-z][\w-]*=`)
	bucketName = regexp.MustCompile(`^\w[\w.-]*$`)
	anyScheme  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
)

// URL is a location on S3. Query is empty, or starts with its question mark.
type URL struct{ Bucket, Key, Query string }

// Remote reports whether a location is on S3. Prefer an operation that serves both kinds of location,
// and ask this only for a real difference, such as how often it is affordable to write.
func Remote(location string) bool { return strings.HasPrefix(location, scheme) }

// Split takes a remote location apart.
func Split(location string) (u URL) {
	rest := strings.TrimPrefix(location, scheme)
	if at := queryStart.FindStringIndex(rest); at != nil {
		rest, u.Query = rest[:at[0]], rest[at[0]:]
	}
	u.Bucket, u.Key, _ = strings.Cut(rest, "/")
	return u
}

func (u URL) String() string {
	return strings.TrimSuffix(scheme+u.Bucket+"/"+u.Key, "/") + u.Query
}

// Prefix is how the keys under u begin.
func (u URL) Prefix() string {
	if key := strings.TrimRight(u.Key, "/"); key != "" {
		return key + "/"
	}
	return ""
}

func (u URL) join(name string) URL {
	u.Key = u.Prefix() + name
	return u
}

// Join is filepath.Join for any location.
func Join(location string, names ...string) string {
	if !Remote(location) {
		return filepath.Join(location, filepath.Join(names...))
	}
	u := Split(location).join(strings.Join(names, "/"))
	var parts []string
	for part := range strings.SplitSeq(u.Key, "/") {
		if part == ".." {
			parts = parts[:max(len(parts)-1, 0)]
		} else if part != "." {
			parts = append(parts, part)
		}
	}
	u.Key = strings.Join(parts, "/")
	return u.String()
}

// Resolve returns a location as it is if it is absolute or a URL, and otherwise takes it to be relative to a folder.
func Resolve(folder, location string) string {
	if filepath.IsAbs(location) || Remote(location) {
		return location
	}
	return Join(folder, location)
}

// Base is filepath.Base for any location.
func Base(location string) string {
	if Remote(location) {
		location = Split(location).Key
	}
	return filepath.Base(location)
}

// FolderName returns the last name in a folder's absolute location, which may be a bucket's.
func FolderName(location string) string {
	if Remote(location) {
		location, _, _ = strings.Cut(location, "?")
	} else if absolute, err := filepath.Abs(location); err == nil {
		location = absolute
	}
	return filepath.Base(location)
}

// Abs returns the form of a location that means the same to every node.
func Abs(location string) (string, error) {
	if !Remote(location) {
		return filepath.Abs(location)
	}
	return Split(location).String(), nil
}

// Check refuses a URL that cannot be used. Its error repeats nothing that could be a secret.
func Check(location string) error {
	if !Remote(location) {
		if other := anyScheme.FindString(location); other != "" {
			return fmt.Errorf("must be a path or an s3:// URL, not %s", other)
		}
		return nil
	}
	u := Split(location)
	if !bucketName.MatchString(u.Bucket) {
		return errors.New("an S3 URL is s3://BUCKET/KEY; credentials and the endpoint come from the AWS settings")
	}
	_, err := u.settings()
	return err
}

func (u URL) settings() (url.Values, error) {
	values, err := url.ParseQuery(strings.TrimPrefix(u.Query, "?"))
	if err != nil {
		return nil, errors.New("the parameters of the S3 URL are malformed")
	}
	for name := range values {
		if !slices.Contains(parameters, name) {
			return nil, fmt.Errorf("an S3 URL takes only the parameters %s", strings.Join(parameters, ", "))
		}
	}
	if values.Has("endpoint") {
		err = checkEndpoint(values.Get("endpoint"))
	}
	return values, err
}

func checkEndpoint(endpoint string) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return errors.New("the S3 endpoint must be http://HOST[:PORT] or https://HOST[:PORT], with no credentials in it")
	}
	return nil
}
