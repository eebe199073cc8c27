package dataset

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestAFileOfOneListIsNotSplitIntoColumns(t *testing.T) {
	path := write(t, lines("user,history,item,y", 200, func(i int) string {
		return fmt.Sprintf("u%d,%d|%d|%d,i%d,%d", i%9, i%7, i%5, i%11, i%13, i%2)
	}))
	_, all := scanned(t, Options{Label: "y"}, path)
	_, alone := scanned(t, Options{Label: "y", Ignore: []string{"user", "item"}}, path)
	for _, separator := range []string{"|", ";", ",", " "} {
		text := strings.ReplaceAll("history\n1|2|3\n4|5|6\n", "|", separator)
		refused[*DataError](t, scoringError(t, all, write(t, text)), "no column is called user, item")
	}
	got := streamed(t, alone, false, write(t, "history\n1|2|3\n4|5|6\n"))
	same(t, got.Keys, streamed(t, alone, false, write(t, "user,history\nu1,1|2|3\nu2,4|5|6\n")).Keys)
	same(t, streamed(t, all, false, write(t, "history\nuser,history,item\nu1,1|2,i1\n")).Len(), 1)
}

func TestTheTowersOfALogOfImpressions(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	mostly := func(usual, choices int) int {
		if r.IntN(6) == 0 {
			return r.IntN(choices)
		}
		return usual % choices
	}
	// An item's category and a user's town sometimes change, and people mostly take their own town's items.
	path := write(t, lines("at,user,town,member,device,item,category,clicked", 4000, func(i int) string {
		user := r.IntN(100)
		item := 5*r.IntN(40) + mostly(user, 5)
		return fmt.Sprintf("%d,u%d,t%d,%d,d%d,i%d,c%d,%d",
			1_700_000_000+i*i, user, mostly(user, 5), user%2, r.IntN(3), item, mostly(item/5, 8), r.IntN(2))
	}))
	opts := Options{Task: "retrieval", User: "user", Item: "item", Time: "at"}
	_, enc := scanned(t, opts, path)
	summary := enc.Summary()
	_, towers, _ := strings.Cut(summary[0], "; ")
	same(t, towers, "the user's tower has user, town, member, device, clicked; the item's has item, category")
	if last := summary[len(summary)-1]; !strings.HasPrefix(last, "likely label") || !strings.HasSuffix(last, "): clicked") {
		t.Errorf("the summary ends with %q", last)
	}
	opts.Numeric = []string{"at"}
	_, enc = scanned(t, opts, path)
	if towers := enc.Summary()[0]; !strings.Contains(towers, "the user's tower has at, user") {
		t.Errorf("with the time's kind stated: %s", towers)
	}
}
