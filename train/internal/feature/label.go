package feature

import (
	"bytes"
	"fmt"
	"math"
	"strings"

	"github.com/muster/muster/train/internal/source"
)

// labelKey returns the form in which labels are compared: a plain number, or lower case without a last full stop.
func labelKey(text []byte, mark source.Mark) string {
	if len(text) > 1 {
		text = bytes.TrimSuffix(text, []byte("."))
	}
	if x, v := source.ParseNumber(text, mark); v == source.Valid && math.Abs(x) < exactWhole {
		return string(appendNumber(nil, x))
	}
	return strings.ToLower(string(text))
}

// exactWhole is where a float64 may lose a whole number's last digit.
const exactWhole = 1e15

// truth reads a label key that plainly means yes or no.
func truth(key string) (yes, known bool) {
	switch key {
	case "1", "true", "t", "yes", "y", "positive", "pos":
		return true, true
	case "0", "-1", "false", "f", "no", "n", "negative", "neg":
		return false, true
	}
	return false, false
}

// labelMissing is [source.IsMissing], except that None is a common name for a class.
func labelMissing(text []byte, more []string) bool {
	return source.IsMissing(text, more) && !source.EqualFold(text, "none")
}

// labeller turns label cells into class numbers or targets.
type labeller struct {
	enc     *Encoding
	mark    source.Mark
	classes map[string]float32
	// yes is the class that true stands for, or -1 if the classes are not a yes and a no.
	yes float32
	// spellings remembers cells that were read before.
	spellings map[string]float32
	// item is the item's field in retrieval, and otherwise nil.
	item *Field
}

func newLabeller(enc *Encoding, mark source.Mark) *labeller {
	l := &labeller{enc: enc, mark: mark, classes: map[string]float32{}, yes: -1, spellings: map[string]float32{}}
	if enc.Task == Retrieval {
		l.item = &enc.Fields[enc.ItemField()]
	}
	for i, name := range enc.Classes {
		l.classes[labelKey([]byte(name), source.Point)] = float32(i)
	}
	if enc.Task == Binary {
		negative, knownNegative := truth(labelKey([]byte(enc.Classes[0]), source.Point))
		positive, knownPositive := truth(labelKey([]byte(enc.Classes[1]), source.Point))
		if knownNegative && knownPositive && negative != positive {
			l.yes = 0
			if positive {
				l.yes = 1
			}
		}
	}
	return l
}

// read returns a cell's label, or the reason why it has none.
func (l *labeller) read(cell []byte) (label float32, cause string) {
	if l.item != nil {
		return l.readItem(cell)
	}
	if label, ok := l.spellings[string(cell)]; ok {
		return label, ""
	}
	if labelMissing(cell, l.enc.Missing) {
		return 0, fmt.Sprintf("the label, column %s, is missing", source.Show(l.enc.Label()))
	}
	if x, v := source.ParseNumber(cell, l.mark); l.enc.Task == Regression || v == source.Ambiguous {
		if v != source.Valid || !fitsFloat32(x) {
			return 0, notNumber(l.enc.Label(), cell, v, "")
		}
		return float32(x), ""
	}
	label, ok := l.class(labelKey(cell, l.mark))
	if !ok {
		return 0, fmt.Sprintf("the label %s is not one of the classes: %s", source.Quote(cell), listNames(l.enc.Classes))
	}
	if len(l.spellings) < maxClasses && len(cell) <= longCell {
		l.spellings[string(cell)] = label
	}
	return label, ""
}

func (l *labeller) class(key string) (float32, bool) {
	if class, ok := l.classes[key]; ok {
		return class, true
	}
	if yes, known := truth(key); known && l.yes >= 0 {
		if yes {
			return l.yes, true
		}
		return 1 - l.yes, true
	}
	return 0, l.enc.Rest
}

// IsPositive reports whether a label stands for the positive class of a binary task.
func (e *Encoding) IsPositive(label string) bool {
	class, _ := newLabeller(e, source.Point).class(labelKey([]byte(label), source.Point))
	return e.Task == Binary && class == 1
}

func fitsFloat32(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }

// notNumber says why a cell cannot be used as a number.
func notNumber(column string, cell []byte, v source.Verdict, advice string) string {
	holds := fmt.Sprintf("column %s holds %s", source.Show(column), source.Quote(cell))
	switch v {
	case source.Ambiguous:
		return holds + ", where the comma may mark decimals or thousands; set data.decimal to comma or point"
	case source.Valid:
		return holds + ", which is out of range"
	}
	return holds + ", which is not a number" + advice
}
