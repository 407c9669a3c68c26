package dialect

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ratepace/ratepace/pacer"
)

const (
	statusEnhanceYourCalm = 420         // X's 429, from before there was one
	secondaryBackoff      = time.Minute // what GitHub asks after a secondary limit
)

// judge completes a reading that has its limits: whether the request was
// refused, whether to try again, and when.
func (r *reply) judge(reading *pacer.Reading, cached bool) {
	status := r.resp.StatusCode
	if status < http.StatusMultipleChoices || status == http.StatusNotModified {
		// Several servers put Retry-After on every success. One means it.
		if r.fromAzureDevOps() && !cached {
			reading.RetryAfter = r.retryAfter().length
		}
		return
	}

	e := evidence{retryAfter: r.retryAfter(), empty: slices.ContainsFunc(reading.Limits, isEmpty)}
	e.routine = r.routine(e.retryAfter, reading.Limits)
	var advice pacer.Retry
	if status >= http.StatusBadRequest {
		advice = r.retryAdvice()
	}

	var why cause
	switch {
	case status == http.StatusTooManyRequests || status == statusEnhanceYourCalm:
		if advice != pacer.RetryNo {
			why = r.cause()
		}
		reading.Refused, reading.Retry = why != causeContention, pacer.RetryYes
	case cached || status < http.StatusBadRequest || status >= http.StatusInternalServerError:
	case status == http.StatusBadRequest || status == http.StatusForbidden || e.empty && e.asksToWait():
		why = r.cause()
		reading.Refused = e.showsRefusal(status, why)
	}

	if reading.Refused || !e.routine || status == http.StatusServiceUnavailable {
		reading.RetryAfter = e.retryAfter.length
		if e.asksToWait() && transient(status) {
			reading.Retry = pacer.RetryYes
		}
	}
	if reading.Refused {
		r.describeRefusal(reading, e, why)
	}
	reading.Retry = cmp.Or(advice, reading.Retry)
}

// describeRefusal says how far a refusal reaches and whether waiting helps.
func (r *reply) describeRefusal(reading *pacer.Reading, e evidence, why cause) {
	reading.Retry = pacer.RetryYes
	spent := why == causeMonthly || slices.ContainsFunc(reading.Limits, func(l pacer.Limit) bool {
		return isEmpty(l) && l.Window >= month
	})
	dated := e.asksToWait() || slices.ContainsFunc(reading.Limits, func(l pacer.Limit) bool {
		return isEmpty(l) && l.HasReset
	})
	if why == causeHopeless || spent && !dated {
		reading.Retry = pacer.RetryNo
	}

	secondary := why == causeSecondary || r.fromGitHub() && len(reading.Limits) > 0 && !e.empty
	reading.Global = secondary || r.refusedGlobally()
	if secondary && reading.RetryAfter == 0 {
		reading.MinBackoff = secondaryBackoff
	}
}

// evidence is what the headers of an error say for its being a refusal.
type evidence struct {
	retryAfter wait
	routine    bool // the Retry-After may be one that the server puts on every reply
	empty      bool // some limit has nothing left
}

func (e evidence) asksToWait() bool { return e.retryAfter.syntax != unstated }

// showsRefusal reports whether a 4xx other than 429 is a refusal. An empty limit
// alone does not prove one, since an ordinary error can spend the last unit.
func (e evidence) showsRefusal(status int, why cause) bool {
	switch why {
	case causeRate, causeSecondary:
		return true
	case causeHinted, causeMonthly, causeHopeless:
		if e.empty {
			return true
		}
	}
	unexplained := why == causeUnstated || why == causeGeneric
	switch status {
	case http.StatusForbidden:
		if e.asksToWait() {
			return !e.routine || e.empty && unexplained
		}
		return e.empty && why == causeUnstated
	case http.StatusBadRequest:
		return e.asksToWait() && e.empty && (!e.routine || unexplained)
	}
	return false
}

// routine reports whether Retry-After only repeats a reset, as Flask-Limiter's
// does on every reply, refused or not.
func (r *reply) routine(retryAfter wait, limits []pacer.Limit) bool {
	if retryAfter.syntax == unstated || r.lines("retry-after") == nil || r.fromGitHub() {
		return false
	}
	return slices.ContainsFunc(limits, func(l pacer.Limit) bool {
		return l.HasReset && (l.Reset-retryAfter.length).Abs() <= resetSlack
	})
}

func isEmpty(l pacer.Limit) bool { return l.HasRemaining && l.Remaining < 1 }

// transient reports whether a Retry-After beside the status invites a retry.
func transient(status int) bool {
	return status >= http.StatusInternalServerError ||
		status == http.StatusRequestTimeout || status == http.StatusRequestEntityTooLarge
}

// retryAfter returns the wait that the reply asks for. A positive one in
// milliseconds is the most exact; after it, Retry-After beats its renamings.
func (r *reply) retryAfter() wait {
	var asked wait
	for _, f := range r.fields { // shortest name first
		prefix, suffix, ok := strings.Cut(f.name, "retry-after")
		unit := periods[cmp.Or(strings.TrimPrefix(suffix, "-"), "s")]
		if !ok || unit == 0 || strings.Contains(prefix, "beta") {
			continue
		}
		var longest wait
		for _, member := range members(nil, f.lines) {
			if w := r.wait(member, unit); w.syntax != unstated && w.length >= longest.length {
				longest = w
			}
		}
		if unit == time.Millisecond && longest.length > 0 {
			return longest
		}
		asked = cmp.Or(asked, longest)
	}
	return asked
}

// retryAdvice reads X-Should-Retry and its like, which overrule everything else.
func (r *reply) retryAdvice() pacer.Retry {
	for _, f := range r.fields {
		if strings.HasSuffix(f.name, "should-retry") {
			switch strings.ToLower(strings.TrimSpace(f.lines[0])) {
			case "true":
				return pacer.RetryYes
			case "false":
				return pacer.RetryNo
			}
		}
	}
	return pacer.RetryUnspecified
}
