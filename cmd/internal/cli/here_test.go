package cli

import "testing"

func TestAJobDoesNotReadItsOwnFilesOrThoseOfAnother(t *testing.T) {
	d := newDesk(t)
	d.save("logs/more.csv", rows(500, 2))
	const line = "muster run --train . --test . --label y --model linear --epochs 1 --workers 1"
	d.run(0, line).says("examples applied: 2,500")
	d.run(0, line+" --out .").says("examples applied: 2,500")
	d.run(0, "muster eval muster-out .").says("2,500 rows")
}
