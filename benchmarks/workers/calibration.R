# mgcv's p-values and 95% intervals for each run of benchmarks/calibration.py.

source("benchmarks/workers/job.R")
suppressPackageStartupMessages(library(mgcv))
set.seed(1)

with_quadrature <- function(rows) {
  weights <- trapezoid_weights(job$grid)
  rows$t <- matrix(job$grid, nrow(rows), length(job$grid), byrow = TRUE)
  rows$x <- sweep(rows$x, 2, weights, "*")
  rows$w <- sweep(rows$w, 2, weights, "*")
  rows
}

interval <- function(centre, half_width) {
  list(as.vector(centre - half_width), as.vector(centre + half_width))
}

infer <- function(train, new) {
  k <- min(30, nrow(train) %/% 5)  # gam() refuses more coefficients than rows
  fit <- gam(y ~ s(t, by = x, bs = "cr", k = k) + s(z, bs = "cr", k = k) +
                 s(t, by = w, bs = "cr", k = k) + s(u, bs = "cr", k = k),
             family = job$family, data = with_quadrature(train), method = "REML")
  gaussian <- job$family == "gaussian"
  critical <- if (gaussian) qt(0.975, fit$df.residual) else qnorm(0.975)

  curve <- fit$smooth[[1]]
  columns <- curve$first.para:curve$last.para
  basis <- PredictMat(curve, data.frame(t = job$grid, x = 1))
  covariance <- fit$Vp[columns, columns]
  beta <- basis %*% coef(fit)[columns]
  beta_se <- sqrt(rowSums((basis %*% covariance) * basis))
  # mgcv has no simultaneous band; this is the usual one from its posterior.
  deviations <- basis %*% t(rmvn(2000, numeric(length(columns)), covariance))
  band_critical <- unname(quantile(apply(abs(deviations) / beta_se, 2, max), 0.95))

  link <- predict(fit, with_quadrature(new), se.fit = TRUE)
  list(
    pvalues = as.list(setNames(summary(fit)$s.pv, c("f(x)", "s(z)", "f(w)", "s(u)"))),
    beta = interval(beta, critical * beta_se),
    band = interval(beta, band_critical * beta_se),
    mean = lapply(interval(link$fit, critical * link$se.fit), fit$family$linkinv),
    observation = if (gaussian) interval(link$fit, critical * sqrt(link$se.fit^2 + fit$sig2)) else NA
  )
}

train <- read_table("train")
new <- read_table("new")
write_answer(lapply(unique(train$run), function(run) {
  tryCatch(infer(train[train$run == run, ], new[new$run == run, ]), error = function(error) NA)
}))
