package order

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestHeap(t *testing.T) {
	type member struct{ rank, index int }
	h := NewHeap(func(a, b *member) bool { return a.rank < b.rank }, func(m *member) *int { return &m.index })
	var kept []int
	var leaving []*member
	for _, rank := range rand.New(rand.NewPCG(1, 2)).Perm(100) {
		m := &member{rank: rank}
		if h.Put(m); rank%3 == 0 {
			leaving = append(leaving, m)
		} else {
			kept = append(kept, rank)
		}
	}
	for _, m := range leaving {
		h.Remove(m)
	}
	var got []int
	for h.Len() > 0 {
		got = append(got, h.First().rank)
		h.Remove(h.First())
	}
	if slices.Sort(kept); !slices.Equal(got, kept) {
		t.Errorf("after some left from the middle, the rest came out as %v, want %v", got, kept)
	}
	if h.First() != nil || slices.ContainsFunc(h.Members()[:100], func(m *member) bool { return m != nil }) {
		t.Error("an empty heap keeps a member alive")
	}
}

// play runs a script of words, and returns the requests in the order that they were sent.
// "a1" joins request 1 of tenant a, at one more priority for each "!" after it. A capital
// tenant's requests cost 3. "." sends the head, "-a1" gives up, and "+a1" is sent out of turn.
func play(script string) (sent []string, turns Turns[string]) {
	turns = NewTurns(func(request string) float64 {
		if request[0] < 'a' {
			return 3
		}
		return 1
	})
	seats := map[string]*Seat[string]{}
	send := func(request string) {
		turns.Quit(seats[request], true)
		sent = append(sent, request)
	}
	for i, word := range strings.Fields(script) {
		switch word[0] {
		case '.':
			for range word {
				send(turns.Head())
			}
		case '-':
			turns.Quit(seats[word[1:]], false)
		case '+':
			send(word[1:])
		default:
			seats[word] = &Seat[string]{Request: word, Priority: strings.Count(word, "!"), Tenant: word[:1], Arrival: uint64(i)}
			turns.Join(seats[word])
		}
	}
	return sent, turns
}

func TestTurns(t *testing.T) {
	for _, tc := range []struct{ name, script, want string }{
		{"one tenant's requests go as they came", "a1 a2 a3 ...", "a1 a2 a3"},
		{"a higher priority goes first", "a1 b1! a2!! ...", "a2!! b1! a1"},
		{"a tenant that came later takes turns with the first", "a1 a2 a3 a4 b1 b2 ......", "a1 a2 b1 a3 b2 a4"},
		{"turns are by cost", "a1 a2 a3 a4 a5 a6 B1 B2 ........", "a1 a2 a3 a4 B1 a5 a6 B2"},
		{"what a tenant had alone is not held against it", "a1 a2 a3 a4 a5 a6 ... b1 b2 b3 ......", "a1 a2 a3 a4 a5 b1 a6 b2 b3"},
		{"a newcomer has no credit for the time before", "a1 a2 a3 a4 b1 b2 b3 b4 ..... c1 c2 c3 ......", "a1 a2 b1 a3 b2 a4 b3 c1 b4 c2 c3"},
		{"a request that gives up costs its tenant nothing", "a1 b1 b2 b3 a2 a3 . -b1 -b2 ...", "a1 b3 a2 a3"},
		{"one sent out of turn is charged", "a1 a2 a3 b1 b2 b3 +b1 +b2 ....", "b1 b2 a1 a2 a3 b3"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			sent, turns := play(tc.script)
			if got := strings.Join(sent, " "); got != tc.want {
				t.Errorf("sent %s, want %s", got, tc.want)
			}
			if len(turns.levels) > 0 || turns.lines.Len() > 0 {
				t.Error("something is kept of a tenant that is not waiting")
			}
		})
	}
}

func TestBefore(t *testing.T) {
	_, turns := play("a1! a2! a1 a2 a3 a4 a5 b1")
	for _, tc := range []struct {
		name              string
		priority          int
		tenant            string
		requests, earlier int
	}{
		{"nothing is before a higher priority than any", 2, "c", 10, 0},
		{"all is before a lower one", -1, "c", 1, 8},
		{"a newcomer waits only for as many turns as it takes", 0, "c", 2, 5},
		{"a tenant waits behind its own requests", 0, "a", 1, 8},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := turns.Before(tc.priority, tc.tenant, tc.requests); got != tc.earlier {
				t.Errorf("%d go before, want %d", got, tc.earlier)
			}
		})
	}
	if got := turns.WaitingAt(0); got != 6 {
		t.Errorf("%d wait at priority 0, want 6", got)
	}
}

func TestAnAmortiserWaitsUntilItIsPaidFor(t *testing.T) {
	c, requests := Amortiser{Needed: true}, 0
	for ; !c.Due(100); requests++ {
		c.Credit()
	}
	if requests != 25 || c.Due(0) {
		t.Errorf("a walk of 100 was due after %d requests, and again: %v; want 25, and once", requests, c.Due(0))
	}
}
