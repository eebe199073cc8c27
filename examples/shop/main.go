// Command shop writes the made-up record shop of docs/tutorial.md into a folder.
//
//	go run ./examples/shop DIR
package main

import (
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	users         = 1000
	items         = 300
	purchasesEach = 10
	historyLength = 3
	viewsInDay    = 15_000
)

var genres = []string{"blues", "classical", "country", "disco", "folk", "jazz", "metal", "opera", "pop", "soul"}

// shop holds what each user has bought, oldest first. An item's genre is its number modulo the number of genres.
type shop struct {
	random *rand.Rand
	bought [users][]int
}

// pick draws an item, which is of the genre of the user's last purchase with that chance. Low numbers are the popular ones.
func (s *shop) pick(user int, loyalty float64) int {
	genre := s.random.IntN(len(genres))
	if bought := s.bought[user]; len(bought) > 0 && s.random.Float64() < loyalty {
		genre = bought[len(bought)-1] % len(genres)
	}
	rank := int(math.Pow(s.random.Float64(), 1.5) * float64(items/len(genres)))
	return rank*len(genres) + genre
}

// user returns two cells: the user's id and their latest purchases.
func (s *shop) user(user int) string {
	var history []string
	bought := s.bought[user]
	for _, item := range bought[max(len(bought)-historyLength, 0):] {
		history = append(history, fmt.Sprintf("r%03d", item))
	}
	return fmt.Sprintf("u%03d,%s", user, strings.Join(history, "|"))
}

// purchases has each user buy so many items that are new to them.
func (s *shop) purchases(count int) []byte {
	text := []byte("user_id,history,item_id,genre\n")
	for user := range users {
		for range count {
			item := s.pick(user, 0.85)
			for slices.Contains(s.bought[user], item) {
				item = s.pick(user, 0.85)
			}
			text = fmt.Appendf(text, "%s,r%03d,%s\n", s.user(user), item, genres[item%len(genres)])
			s.bought[user] = append(s.bought[user], item)
		}
	}
	return text
}

// views is one day's log of the items that were shown. A click depends on their place on the page, and on the last purchase.
func (s *shop) views(day int, logsPlace bool) []byte {
	text := []byte("time,user_id,history,item_id,genre,clicked")
	if logsPlace {
		text = append(text, ",place"...)
	}
	midnight := time.Date(2024, time.January, day, 0, 0, 0, 0, time.UTC)
	for view := range viewsInDay {
		user, place := s.random.IntN(users), 1+s.random.IntN(5)
		item, bought := s.pick(user, 0.3), s.bought[user]
		logOdds := -0.5*float64(place) - float64(item)/items
		if item%len(genres) == bought[len(bought)-1]%len(genres) {
			logOdds += 2.5
		}
		clicked := s.random.Float64() < 1/(1+math.Exp(-logOdds))
		at := midnight.Add(24 * time.Hour / viewsInDay * time.Duration(view))
		text = fmt.Appendf(text, "\n%s,%s,r%03d,%s,%t", at.Format(time.DateTime), s.user(user), item, genres[item%len(genres)], clicked)
		if logsPlace {
			text = fmt.Appendf(text, ",%d", place)
		}
	}
	return append(text, '\n')
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: shop DIR")
	}
	dir := os.Args[1]
	write := func(name string, text []byte) error { return os.WriteFile(filepath.Join(dir, name), text, 0o666) }
	s := &shop{random: rand.New(rand.NewPCG(1, 0))}
	if err := errors.Join(
		os.MkdirAll(dir, 0o777),
		write("purchases.csv", s.purchases(purchasesEach)),
		write("users.csv", fmt.Appendf(nil, "user_id,history\n%s\n%s\n", s.user(0), s.user(1))),
		write("next.csv", s.purchases(1)),
		write("monday.csv", s.views(1, false)),
		write("tuesday.csv", s.views(2, true)),
		write("wednesday.csv", s.views(3, true)),
	); err != nil {
		log.Fatal(err)
	}
}
