package feature

import (
	"testing"

	"github.com/muster/muster/train/internal/source"
)

func TestTheShortCutForDigitsChangesNoKey(t *testing.T) {
	for rules := range 1 << 6 {
		has := func(bit int) bool { return rules>>bit&1 != 0 }
		field := Field{Name: "id", Kind: Categorical}
		field.Booleans, field.UUIDs, field.Unpadded, field.Caseless, field.Numbers = has(0), has(1), has(2), has(3), has(4)
		enc := &Encoding{Fields: []Field{field}}
		if has(5) {
			enc.Missing = []string{"999"}
		}
		f, e := bindField(enc, 0), &Encoder{enc: enc, layout: &source.Layout{Decimal: source.Point}}
		for _, text := range []string{"", "0", "1", "007", "999", "-5", "1.0", "12345678", "123456789"} {
			got, _, _ := e.encodeText(&f, []byte(text))
			if want, _, _ := e.encodeCell(&f, []byte(text)); got != want {
				t.Errorf("with the rules %06b, %q has another key", rules, text)
			}
		}
	}
}
