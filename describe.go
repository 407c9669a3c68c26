package ratepace

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/ratepace/ratepace/internal/credential"
	"github.com/ratepace/ratepace/internal/media"
	"github.com/ratepace/ratepace/internal/peek"
	"github.com/ratepace/ratepace/internal/prompt"
	"github.com/ratepace/ratepace/pacer"
)

// A description is a request in the pacer's terms.
type description struct {
	pacer.Request

	// body, if not nil, is to be sent in place of req's, of which part had to be
	// read ahead. That is done only if req is about to be sent.
	req     *http.Request
	body    io.ReadCloser
	sending bool

	protocol prompt.Protocol

	// onTrial says that the request has a JWT which the API has yet to accept.
	// ownScope is then the scope of that token alone.
	onTrial  bool
	ownScope [32]byte
}

// describe works out what req draws on and what it may cost.
func (t *Transport) describe(req *http.Request, sending bool) (d description, err error) {
	if err := t.init(); err != nil {
		return description{}, err
	}
	if req.URL == nil {
		return description{}, errors.New("ratepace: nil Request.URL")
	}
	h := hintsFrom(req.Context())
	d = description{req: req, sending: sending, Request: pacer.Request{
		Method: cmp.Or(req.Method, http.MethodGet), Size: req.ContentLength,
		Backlog: h.Backlog, Priority: h.Priority, Tenant: h.Tenant, Cost: h.Cost,
		MaxWait: cmp.Or(h.MaxWait, t.MaxWait),
	}}
	if d.Size == 0 && hasBody(req) {
		d.Size = -1
	}
	if h.MaxHold != 0 {
		d.SendBy = time.Now().Add(max(h.MaxHold, 0))
	}

	var secret string
	d.Path, secret = credential.CutPath(req.URL.Path)
	d.Model = prompt.ModelInPath(d.Path)
	rules := t.rules.matching(req)
	if t.Scope != nil {
		d.Scope, d.Host = sha256.Sum256([]byte(t.Scope(req))), "custom"
	}
	body := d.readBody()
	if body.prompt != nil {
		defer body.prompt.Recycle()
	}
	if t.Scope == nil {
		d.setScope(secret, body.form, &t.tokens)
		d.PerModel = d.Model != ""
	}
	if d.onTrial && !sending {
		d.Scope = d.ownScope
	}
	d.protocol = body.protocol
	d.Model = cmp.Or(d.Model, body.model)
	d.Operation = cmp.Or(prompt.OperationInHeader(req.Header), body.operation, prompt.OperationInQuery(req.URL.RawQuery))
	if d.Rules = rules.forCall(d.Model, d.Tenant); d.Rules != nil {
		d.Origin = originOf(req) // only rules count by it
	}
	if hasBody(req) && t.pacer.NeedsEstimates(d.Request) {
		d.Estimates = map[string]float64{} // of a body that is not JSON, such as a recording, only the reply can say what it used
		if body.prompt != nil {
			d.Estimates = body.prompt.Estimates(d.Size, prompt.ChargesMax(req))
		}
	}
	return d, nil
}

// contents is what pacing needs to know of a request's body.
type contents struct {
	model, operation string
	protocol         prompt.Protocol
	form             string         // its text, if it is URL-encoded
	prompt           *prompt.Prompt // nil unless it may be JSON
}

// This much of a form is searched. A multipart form's fields come before its files.
const (
	maxForm      = 1 << 20
	maxMultipart = 8 << 10
)

func (d *description) readBody() contents {
	if !hasBody(d.req) {
		return contents{}
	}
	switch media.Of(d.req.Header) {
	case media.Form:
		form := d.bodyPrefix(maxForm)
		return contents{form: form, operation: prompt.OperationInQuery(form)}
	case media.Multipart:
		return contents{operation: prompt.OperationInMultipart(d.req.Header.Get("Content-Type"), d.bodyPrefix(maxMultipart))}
	case media.JSON, media.Unstated:
		p := prompt.New()
		d.copyBody(p)
		return contents{model: p.Model, operation: p.Operation(), protocol: p.Protocol, prompt: p}
	}
	return contents{}
}

// bodyPrefix returns up to limit bytes from the start of the body.
func (d *description) bodyPrefix(limit int) string {
	start := peek.Prefix{Limit: limit}
	d.copyBody(&start)
	return start.String()
}

func (d *description) copyBody(w io.Writer) {
	if d.sending {
		d.body = peek.Request(d.req, w)
	} else {
		peek.Stored(d.req, w)
	}
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }
