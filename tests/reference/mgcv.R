# Writes data.csv and mgcv.json, which tests/test_mgcv.py reads. From the project's root:
#
#     Rscript tests/reference/mgcv.R
#
# Every spline has a knot at each point where it is evaluated. By the representer theorem it
# is then the exact minimiser over all functions, so no choice of basis is being compared.

suppressPackageStartupMessages(library(mgcv))

folder <- "tests/reference"
grid <- seq(0, 3, by = 0.1)  # not [0, 1], so that a slip in the units of beta shows
trapezoid <- c(0.05, rep(0.1, length(grid) - 2), 0.05)
surface_rows <- 120

draw <- function(n) {
  steps <- matrix(rnorm(n * length(grid), sd = 0.4), n)
  x <- 0.5 + rnorm(n, sd = 0.5) + t(apply(steps, 1, cumsum))
  colnames(x) <- sprintf("x_%.1f", grid)
  d <- data.frame(
    z = sample(0:40, n, replace = TRUE) / 4, z1 = runif(n, 0, 50), z2 = rnorm(n),
    hour = sample(0:23, n, replace = TRUE), id = sample(30, n, replace = TRUE),
    v = rnorm(n), w = runif(n, 0.3, 3), shift = runif(n, -0.5, 0.5)
  )
  group <- sample(3, n, replace = TRUE)
  f <- drop(x %*% (trapezoid * 1.5 * sin(2.5 * grid)))
  g <- sin(0.8 * d$z)
  eta <- f + g + 0.4 * d$v
  noise <- function() rnorm(n, sd = 0.5)

  d$y_gaussian <- 2 + eta + noise()
  d$y_weighted <- eta + d$shift + noise() / sqrt(d$w)
  d$y_binomial <- rbinom(n, 1, plogis(1.2 * eta))
  d$y_poisson <- rpois(n, exp(1 + 0.6 * eta + d$shift))
  d$y_gamma <- rgamma(n, shape = 8, rate = 8 / exp(1.5 + 0.6 * eta))
  d$y_random <- f + g + c(0, 0.5, -0.3)[group] + rnorm(30, sd = 0.7)[d$id] + noise()
  d$y_surface <- 2 * sin(d$z1 / 10) * cos(d$z2) + noise()
  d$y_cyclic <- f + sin(pi * d$hour / 12) + 0.5 * cos(pi * d$hour / 6) + noise()
  d$y_by <- f + group + sin(c(0.4, 0.7, 1)[group] * d$z) + noise()
  # Weak effects give p-values that are large enough to tell two tests apart.
  d$y_weak <- 0.12 * f + 0.18 * g + noise()
  cbind(group = letters[group], round(cbind(d, x), 3))
}

set.seed(1)
write.csv(draw(240), file.path(folder, "data.csv"), row.names = FALSE, quote = FALSE)
d <- read.csv(file.path(folder, "data.csv"), stringsAsFactors = TRUE)
stopifnot(!anyDuplicated(d))
d$id <- factor(d$id)
d$weighted_x <- sweep(as.matrix(d[startsWith(names(d), "x_")]), 2, trapezoid, "*")
d$t <- matrix(grid, nrow(d), length(grid), byrow = TRUE)
knots <- list(t = grid, z = sort(unique(d$z)), hour = 0:24)

standardise <- function(v) (v - mean(v)) / sqrt(mean((v - mean(v))^2))
surface <- d[seq_len(surface_rows), ]
surface[c("z1", "z2")] <- lapply(surface[c("z1", "z2")], standardise)

model <- function(response, ...) reformulate(c(...), response, env = globalenv())
curve <- "s(t, by = weighted_x, bs = 'cr', k = length(knots$t))"
smooth <- "s(z, bs = 'cr', k = length(knots$z))"
smooth_by_group <- "s(z, by = group, bs = 'cr', k = length(knots$z))"
cycle <- "s(hour, bs = 'cc', k = length(knots$hour))"

reml <- function(formula, family = gaussian(), data = d) {
  gam(formula, family, data, knots = knots, method = "REML")
}
fits <- list(
  gaussian = reml(model("y_gaussian", curve, smooth, "v")),
  weighted = gam(model("y_weighted", curve, smooth, "v", "offset(shift)"),
                 data = d, weights = w, knots = knots, method = "REML"),
  binomial = reml(model("y_binomial", curve, smooth, "v"), binomial()),
  poisson = reml(model("y_poisson", curve, smooth, "v", "offset(shift)"), poisson()),
  gamma = reml(model("y_gamma", curve, smooth, "v"), Gamma(link = "log")),
  random = reml(model("y_random", curve, smooth, "group", "s(id, bs = 're')")),
  surface = reml(model("y_surface", "s(z1, z2, k = surface_rows)"), data = surface),
  cyclic = reml(model("y_cyclic", curve, cycle)),
  by = reml(model("y_by", curve, "group", smooth_by_group)),
  weak = reml(model("y_weak", curve, smooth))
)

our_labels <- c(
  "(Intercept)" = "Intercept", v = "v", groupb = "group[T.b]", groupc = "group[T.c]",
  "s(t):weighted_x" = "f(x)", "s(z)" = "s(z)", "s(id)" = "re(id)", "s(hour)" = "s(hour)",
  "s(z1,z2)" = "s(z1, z2)", "s(z):groupa" = "s(z):group[a]", "s(z):groupb" = "s(z):group[b]",
  "s(z):groupc" = "s(z):group[c]"
)
by_label <- function(table, column) {
  as.list(setNames(table[, column], our_labels[rownames(table)]))
}

# `se` takes the smoothing parameters as known; `se_corrected` adds their uncertainty.
estimates <- function(fit, rows, offset = 0) {
  se <- function(covariance) unname(sqrt(rowSums((rows %*% covariance) * rows)))
  list(estimate = as.vector(rows %*% coef(fit) + offset),
       se = se(fit$Vp), se_corrected = se(fit$Vc))
}

describe <- function(fit) {
  stopifnot(fit$converged, fit$outer.info$conv == "full convergence")
  tables <- summary(fit)
  identity <- diag(length(coef(fit)))
  stored <- list(
    linear_predictor = estimates(fit, model.matrix(fit), fit$offset),
    params = c(list(label = I(unname(our_labels[rownames(tables$p.table)]))),
               lapply(estimates(fit, identity[seq_len(fit$nsdf), , drop = FALSE]), I)),
    edf = by_label(tables$s.table, "edf"), edf_total = sum(fit$edf),
    pvalue = by_label(tables$s.table, "p-value"), scale = fit$sig2
  )
  first <- fit$smooth[[1]]
  if (first$by == "weighted_x") {
    basis <- PredictMat(first, data.frame(t = grid, weighted_x = 1))
    rows <- basis %*% identity[first$first.para:first$last.para, ]
    stored$beta <- c(list(t = grid), estimates(fit, rows))
  }
  stored
}

jsonlite::write_json(
  list(versions = list(R = as.character(getRversion()), mgcv = format(packageVersion("mgcv"))),
       fits = lapply(fits, describe)),
  file.path(folder, "mgcv.json"), auto_unbox = TRUE, digits = I(6), pretty = TRUE
)
