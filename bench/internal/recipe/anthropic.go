package recipe

import (
	"net/http"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/ratepace/ratepace"
)

// Anthropic returns a paced anthropic-sdk-go client.
func Anthropic(base http.RoundTripper, opts ...option.RequestOption) anthropic.Client {
	paced := &http.Client{Transport: &ratepace.Transport{Base: base, Retries: -1}}
	return anthropic.NewClient(append(opts, option.WithHTTPClient(paced))...)
}
