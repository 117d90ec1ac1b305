; Closures, tail calls, exceptions and generators, while the collector moves everything that they hold.

; Each of the two passes more than the other, and neither uses any stack.
(define (even n) (if (= n 0) 1 (odd (- n 1) 1 2 3 4 5 6 7)))
(define (odd n a b c d e f g) (if (= n 0) 0 (even (- n a))))

(define (range from to) (if (< from to) (cons from (range (+ from 1) to)) ()))
(define (map f list) (if list (cons (f (car list)) (map f (cdr list))) ()))
(define (sum list total) (if list (sum (cdr list) (+ total (car list))) total))

; Makes garbage until the collector has freed this many megabytes more.
(define (churn more) (churn-until (+ (megabytes) more) ()))
(define (churn-until goal last)
  (if (< (megabytes) goal) (churn-until goal (cons (vector 30 goal) ())) ()))

(define (each list) (if list (begin (yield (car list)) (churn 20) (each (cdr list))) ()))
(define (doubled source)
  (let ((value (next source)))
    (if value (begin (yield (* 2 value)) (doubled source)) (throw (cons 7 8)))))

(define (main)
  (print (even 100000000))
  (let ((numbers (range 0 1000))
        (scale 3)
        (scaled (map (lambda (n) (* n scale)) numbers))
        (inner (generator (lambda () (each (range 20 23)))))
        (outer (generator (lambda () (doubled inner)))))
    (print (next outer))
    (churn 10240)
    (print (sum scaled 0))
    (print (+ (next outer) (next outer)))
    (print (try (next outer) thrown (churn 40) (cdr thrown)))
    (print (next outer))
    (print (try (* 4000000000 4000000000) error error))
    (print (sum numbers 0))))
