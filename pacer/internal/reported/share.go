package reported

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A share measures this client's part in the spending of a limit, over about
// the last quota's worth.
type share struct {
	mine, others float64
	drops        float64 // replies that showed others' spending
	certain      bool    // there were several: one drop is not yet a rate
	ranOut       bool    // the last window ended with little left

	// stagger is set while resets bring back too little for every sharer to probe
	// at once. It is a random factor that spreads their probes.
	stagger float64
}

// leastMemory is the fewest requests that a share is measured over. A smaller sample is too noisy, whatever the quota.
const leastMemory = 40

// observeRefusal notes that the count was spent when this client thought not.
// Alone it is never refused, so each request that meets this stands for one more sharer.
func (s *share) observeRefusal(amount, quota float64) {
	s.mine = max(s.mine, amount)
	s.observe(0, s.mine, quota)
}

// observeReset decides, from the first reply after a reset, whether probes must be staggered.
func (s *share) observeReset(o *observation, amount, quota float64, random *rand.Rand) {
	s.stagger = 0
	if o.refused || o.Remaining < min(quota/3, 4*amount*s.weight()) {
		s.stagger = 0.5 + random.Float64()
	}
}

// observe takes in what this client and others were seen to spend.
func (s *share) observe(mine, others, quota float64) {
	if others == 0 && s.others == 0 {
		s.mine = min(s.mine+mine, quota/8) // a long time alone must not hide a newcomer
		return
	}
	keep := math.Exp(-(mine + others) / max(quota, leastMemory))
	s.mine = s.mine*keep + mine
	s.fade(keep)
	if others > 0 {
		s.others += min(others, quota)
		s.drops++
		s.certain = s.certain || s.drops > 1
	}
}

// age discounts all that was seen, by a factor of e for each memory's length that has elapsed.
func (s *share) age(elapsed, memory time.Duration) {
	keep := math.Exp(-elapsed.Seconds() / memory.Seconds())
	s.mine *= keep
	s.fade(keep)
}

// fade discounts what was seen of others, and forgets them once little is left of it.
func (s *share) fade(keep float64) {
	s.others *= keep
	const faint = 0.25 // a single drop, after more than a quota's worth or a window without another
	s.drops *= keep
	if s.drops < faint {
		*s = share{mine: s.mine}
	}
}

// shared reports whether others are spending.
func (s *share) shared() bool { return s.certain }

// weight is how far the count falls for each unit that this client spends.
func (s *share) weight() float64 {
	if !s.shared() {
		return 1
	}
	const most = 64
	return min(1+s.others/max(s.mine, gate.Epsilon), most)
}

// headroom is what others may have spent by the time a request arrives.
func (s *share) headroom(amount, inFlight, quota float64) float64 {
	others := s.weight() - 1
	return others*inFlight + min(4*others*amount, max(quota/4, 8*amount))
}
