package serve

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/train"
)

// versionParameter in a query asks for one version, as /versions/N does in a path.
const versionParameter = "version"

// rowRequest is a request of plain JSON rows. Its body is one row, an array of rows, a row on each line, or an envelope:
//
//	{"shared": {"user": 7}, "rows": [{"item": 1}, {"item": 2}]}
type rowRequest struct {
	inference
	server *Server
	rows   [][]byte
	// shared has the columns that stand for every row, or is nil.
	shared []byte
}

func (s *Server) postPredict(w http.ResponseWriter, r *http.Request, body *body) error {
	request := &rowRequest{server: s}
	if err := request.readQuery(r, versionParameter); err != nil {
		return err
	}
	return s.postRows(w, r, body, request, "predictions")
}

func (s *Server) postRecommend(w http.ResponseWriter, r *http.Request, body *body) error {
	request := &rowRequest{server: s, inference: inference{top: defaultTop}}
	if err := request.readQuery(r, versionParameter, topParameter, excludeInput); err != nil {
		return err
	}
	return s.postRows(w, r, body, request, "items")
}

// readQuery takes the query of a request, which may have only these keys.
func (q *rowRequest) readQuery(r *http.Request, keys ...string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid("the query cannot be read: %.200v", err)
	}
	for key, values := range query {
		if !slices.Contains(keys, key) {
			return invalid("the query has the key %.80q, and %s takes only %s", key, r.URL.Path, strings.Join(keys, ", "))
		}
		if key != excludeInput && (len(values) > 1 || values[0] == "") {
			return invalid("the query must give %s one value", key)
		}
	}
	q.version, q.exclude = query.Get(versionParameter), query[excludeInput]
	if query.Has(topParameter) {
		return q.setTop(query.Get(topParameter))
	}
	return nil
}

// postRows replies with the version, and with an array of rows under a key.
func (s *Server) postRows(w http.ResponseWriter, r *http.Request, body *body, request *rowRequest, key string) error {
	request.name = s.config.Name
	state, err := s.find(request.name, request.version)
	if err != nil {
		return err
	}
	if err := readDocument(body.bytes(), request.decode); err != nil {
		return err
	}
	scores := train.Scores{Version: state.Version}
	if len(request.rows) > 0 {
		if err := request.makeColumns(state.Inputs); err != nil {
			return err
		}
		scores, err = s.infer(r.Context(), &request.inference, &body.held)
		if err != nil {
			return err
		}
	}
	s.send(w, http.StatusOK, jsonType, encodeRows(scores, key))
	return nil
}

func (q *rowRequest) decode(d *document) error {
	var err error
	switch {
	case d.decoder.PeekKind() == '[':
		err = d.array("the body", func() error { return q.decodeRow(d) })
	case isEnvelope(d.text):
		err = d.object("the body", func(key string) error { return q.decodeMember(d, key) })
	default:
		err = q.decodeRow(d)
		for err == nil && !d.ended() {
			err = q.decodeRow(d)
		}
	}
	if err == nil && !d.ended() {
		return invalid("text follows the body's JSON")
	}
	return err
}

// isEnvelope reports whether a body is an object in which the key rows has an array.
func isEnvelope(text string) bool {
	if !strings.Contains(text, `"rows"`) {
		return false
	}
	found := errors.New("found")
	err := readDocument([]byte(text), func(d *document) error {
		return d.object("the body", func(key string) error {
			if key == "rows" && d.decoder.PeekKind() == '[' {
				return found
			}
			return d.skip()
		})
	})
	return errors.Is(err, found)
}

func (q *rowRequest) decodeMember(d *document, key string) error {
	switch {
	case key == "rows":
		return d.array(key, func() error { return q.decodeRow(d) })
	case key == "shared":
		text, err := d.value()
		if text != "null" && text != "{}" {
			q.shared = []byte(text)
		}
		return err
	case key == topParameter && q.top != 0:
		text, err := d.scalar(key)
		if err != nil {
			return err
		}
		return q.setTop(text)
	case key == excludeInput && q.top != 0:
		return d.array(key, func() error {
			if len(q.exclude) >= maxValues {
				return tooLarge("%s has more items than the limit of %d", key, maxValues)
			}
			item, err := d.scalar("an item to exclude")
			q.exclude = append(q.exclude, item)
			return err
		})
	}
	return invalid("the key %.80q cannot stand beside rows; columns for every row go in shared, and top and exclude go to /recommend", key)
}

func (q *rowRequest) decodeRow(d *document) error {
	text, err := d.value()
	if err != nil {
		return err
	}
	q.rows = append(q.rows, []byte(text))
	return q.server.checkRows(len(q.rows))
}

func (q *rowRequest) makeColumns(inputs []train.Column) (err error) {
	q.columns, err = train.ColumnsOfJSON(q.rows, inputs, maxValues)
	if err != nil || q.shared == nil {
		return err
	}
	shared, err := train.ColumnsOfJSON([][]byte{q.shared}, inputs, maxValues)
	if err != nil {
		return invalid("in shared, %v", err)
	}
	q.columns = slices.Concat(shared, q.columns)
	return nil
}

func encodeRows(scores train.Scores, key string) []byte {
	text := strconv.AppendInt([]byte(`{"version":`), scores.Version, 10)
	text = append(appendQuoted(append(text, ','), key), ":["...)
	for row := 0; len(scores.Columns) > 0 && row < values(&scores.Columns[0]); row++ {
		text = append(appendComma(text, row), '{')
		for i := range scores.Columns {
			c := &scores.Columns[i]
			text = append(appendQuoted(appendComma(text, i), c.Name), ':')
			text = appendJSONValue(text, c, row)
		}
		text = append(text, '}')
	}
	return append(text, "]}\n"...)
}
