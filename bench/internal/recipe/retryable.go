package recipe

import (
	"context"
	"errors"
	"net/http"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/ratepace/ratepace"
)

// Pace makes an existing go-retryablehttp client pace each of its attempts.
func Pace(c *retryablehttp.Client) {
	c.HTTPClient.Transport = &ratepace.Transport{Base: c.HTTPClient.Transport, Retries: -1}
	checkRetry := c.CheckRetry
	c.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		if errors.Is(err, ratepace.ErrWaitTooLong) {
			return false, err
		}
		return checkRetry(ctx, resp, err)
	}
}
