package server

import (
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Limiter enforces the policies of a [Config]. It is made by [New], is safe
// for concurrent use and has nothing to close. All the handlers that one
// Limiter wraps share its counts.
type Limiter struct {
	cfg     Config // with Store and OnError filled in
	rules   []rule
	callers identifier
	tallies sync.Pool // of *tally
}

// New returns a Limiter, or a [*ConfigError] that names the invalid field. It
// keeps none of cfg's slices.
func New(cfg Config) (*Limiter, error) {
	rules, err := compileRules(cfg.Policies)
	if err != nil {
		return nil, err
	}
	callers, err := newIdentifier(&cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Spelling < Draft11 || cfg.Spelling > Draft11And12 {
		return nil, invalid("Spelling", "must be Draft11, Draft12 or Draft11And12, not %d", cfg.Spelling)
	}
	if cfg.Store == nil {
		cfg.Store = new(MemoryStore)
	}
	if cfg.OnError == nil {
		cfg.OnError = warnOncePerMinute()
	}
	l := &Limiter{cfg: cfg, rules: rules, callers: callers}
	l.tallies.New = func() any { return new(tally) }
	return l, nil
}

func warnOncePerMinute() func(*http.Request, error) {
	warnings := rate.NewLimiter(rate.Every(time.Minute), 1)
	return func(r *http.Request, err error) {
		if warnings.Allow() {
			slog.WarnContext(r.Context(), "ratepace: requests are not being counted", "error", err)
		}
	}
}

// Handler returns a handler that counts each request, sets the rate-limit
// fields, and then either calls next or refuses. A request that no policy
// covers goes straight to next, with no fields.
//
// Next gets the original ResponseWriter and Request, and may change or remove
// the fields. If it leads to another Limiter, that one adds to them. For a
// reverse proxy, use [Limiter.Proxy].
func (l *Limiter) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.admit(w, r) {
			next.ServeHTTP(w, r)
		}
	})
}

// admit reports whether to serve a request. If not, it has answered it.
func (l *Limiter) admit(w http.ResponseWriter, r *http.Request) bool {
	t := l.tallies.Get().(*tally)
	defer l.tallies.Put(t)
	t.clear()

	for i := range l.rules {
		if p := &l.rules[i]; p.Match == nil || p.Match(r) {
			t.standings = append(t.standings, standing{rule: p, cost: p.cost(r)})
		}
	}
	if len(t.standings) == 0 {
		return true
	}
	caller, key := l.callers.identify(r)
	for i := range t.standings {
		s := &t.standings[i]
		s.quota = s.rule.quota(r, key)
	}

	if err := t.count(r.Context(), l.cfg.Store, caller); err != nil {
		l.cfg.OnError(r, err)
	} else if l.cfg.OnDecision != nil {
		l.report(r, t, caller)
	}
	return l.respond(w, t)
}

func (l *Limiter) report(r *http.Request, t *tally, caller Caller) {
	for _, s := range t.standings {
		l.cfg.OnDecision(r, Decision{
			Policy:    s.Name,
			Caller:    caller,
			Quota:     s.quota,
			Remaining: s.remaining,
			Reset:     s.reset,
			Exceeded:  s.exceeded,
			Refused:   t.exceeded && !l.cfg.ReportOnly,
		})
	}
}

// respond sets the fields, and then either refuses the request or reports true.
func (l *Limiter) respond(w http.ResponseWriter, t *tally) bool {
	h := w.Header()
	var (
		renamed   map[string]string
		outerWait int64
	)
	if h[fieldPolicy] == nil {
		t.setFields(h, l.cfg.Spelling)
	} else {
		// An outer limiter has been here, and the retry must get past it too.
		outerWait = secondsUntilRoom(h)
		own := make(http.Header, len(fieldNames))
		t.setFields(own, l.cfg.Spelling)
		renamed = mergeFields(h, own)
	}
	if l.cfg.ExposeHeaders && !slices.Contains(h[fieldExpose], exposedFields) {
		h[fieldExpose] = append(h[fieldExpose], exposedFields)
	}

	switch {
	case l.cfg.ReportOnly:
		return true
	case t.exceeded:
		if !t.oversized {
			h.Set("Retry-After", strconv.FormatInt(max(t.retryAfter(), outerWait), 10))
		}
		quotaExceeded(t, renamed).Write(w)
		return false
	case !t.counted && l.cfg.FailClosed:
		storeUnavailable().Write(w)
		return false
	default:
		return true
	}
}
