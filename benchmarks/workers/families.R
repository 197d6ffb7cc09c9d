# Rscript families.R CASE TRAIN.csv NEW.csv OUT.csv: mgcv's fit with its tests, timed, and its
# linear predictor for the new rows. The last row of the output holds the seconds.

suppressPackageStartupMessages(library(mgcv))
arguments <- commandArgs(TRUE)

read <- function(path) {
  d <- read.csv(path)
  d$X <- as.matrix(d[startsWith(names(d), "x_")])
  size <- ncol(d$X)
  d$T <- matrix(seq(0, 1, length.out = size), nrow(d), size, byrow = TRUE)
  d$L <- matrix(c(0.5, rep(1, size - 2), 0.5) / (size - 1), nrow(d), size, byrow = TRUE)
  d$LX <- d$L * d$X
  d$Z <- matrix(d$z, nrow(d), size)
  d
}
d <- read(arguments[2])
plain <- y ~ s(T, by = LX, k = 20) + s(z, k = 20)
run <- function(formula, family = gaussian()) gam(formula, family, d, method = "REML")
seconds <- system.time({
  fit <- switch(arguments[1],
    negbin = run(plain, nb()), t = run(plain, scat()), beta = run(plain, betar()),
    tweedie = run(plain, tw()), ordinal = run(update(plain, I(y + 1) ~ .), ocat(R = 4)),
    multinomial = run(list(plain, plain[-2]), multinom(2)),
    cox = gam(plain, cox.ph(), d, weights = event, method = "REML"),
    te = run(y ~ s(T, by = LX, k = 20) + te(z, w, k = 9)),
    af = run(y ~ te(T, X, by = L, k = 9)), along = run(y ~ te(T, Z, by = LX, k = 9))
  )
  summary(fit)
})[["elapsed"]]
write.csv(rbind(as.matrix(predict(fit, read(arguments[3]))), seconds), arguments[4], row.names = FALSE)
